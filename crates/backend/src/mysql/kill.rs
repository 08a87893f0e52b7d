//! Stopping a statement, which takes a second connection.

use std::cell::Cell;
use std::pin::pin;
use std::time::Duration;

use sqlx::{AssertSqlSafe, Executor};
use tokio::time::{sleep, timeout};

use super::session::{Login, PATIENCE, close, promptly};

/// A statement that was about to end is not worth a login.
const GRACE: Duration = Duration::from_millis(5);

/// A kill does nothing if it arrives before its statement has begun, so it is sent again.
/// This is the longest pause.
const AGAIN: Duration = Duration::from_millis(50);

const IS_THERE: &str = "SELECT 1 FROM information_schema.PROCESSLIST WHERE ID = ? AND HOST = ?";

/// For the statements of one session.
pub(super) struct Killer {
    login: Login,
    id: i64,
    /// The client's address and port, as the server sees them.
    host: String,
}

pub(super) enum Ending {
    ByItself,
    /// Every kill has been carried out, but the last may have left its mark on the session.
    Killed,
    /// It may be running still, or a kill may be on its way. The session must not be used again.
    Unsure,
}

impl Killer {
    pub(super) fn new(login: Login, id: i64, host: String) -> Self {
        Self { login, id, host }
    }

    /// `rest` reads what is left of the statement's answer, and says whether the session is sound.
    pub(super) async fn end(&self, rest: impl Future<Output = bool>) -> Ending {
        let mut rest = pin!(rest);
        match timeout(GRACE, &mut rest).await {
            Ok(true) => return Ending::ByItself,
            Ok(false) => return Ending::Unsure,
            Err(_) => {}
        }
        let has_ended = Cell::new(false);
        let read = async {
            let is_sound = timeout(PATIENCE, rest).await.unwrap_or(false);
            has_ended.set(true);
            is_sound
        };
        match tokio::join!(read, promptly(self.kill_until(&has_ended))) {
            (true, Ok(())) => Ending::Killed,
            (_, Err(error)) => {
                tracing::warn!("cannot stop a statement, so its connection is closed: {error}");
                Ending::Unsure
            }
            (false, Ok(())) => Ending::Unsure,
        }
    }

    async fn kill_until(&self, has_ended: &Cell<bool>) -> sqlx::Result<()> {
        let mut link = self.login.open().await?;
        // After a restart or a failover, the id can be another session's.
        let session = sqlx::query(IS_THERE).bind(self.id).bind(&self.host);
        if session.fetch_all(&mut link).await?.is_empty() {
            return Err(sqlx::Error::Protocol(
                "the server does not know the session".into(),
            ));
        }
        let mut pause = Duration::from_millis(2);
        while !has_ended.get() {
            link.execute(AssertSqlSafe(format!("KILL QUERY {}", self.id)))
                .await?;
            sleep(pause).await;
            pause = AGAIN.min(pause * 2);
        }
        close(link).await;
        Ok(())
    }
}
