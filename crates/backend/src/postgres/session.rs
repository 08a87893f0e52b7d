//! Stopping what the server is doing, and leaving it.

use std::pin::pin;
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_postgres::Client;

use super::socket::{Peer, Tls};

/// How long statements have to end by themselves, before each cancel request. The server forks
/// for every one.
pub(super) const GRACE: Duration = Duration::from_millis(5);

/// How long the server has to stop, or to see a session out.
const STOP_WAIT: Duration = Duration::from_secs(3);

/// Dropping it closes the socket at once.
pub(super) struct Session {
    pub(super) client: Client,
    peer: Peer,
    tls: Tls,
    driver: Driver,
    is_abandoned: bool,
}

/// The task that owns the socket.
struct Driver(JoinHandle<()>);

impl Drop for Driver {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Session {
    pub(super) fn new(client: Client, peer: Peer, tls: Tls, driver: JoinHandle<()>) -> Self {
        Self {
            client,
            peer,
            tls,
            driver: Driver(driver),
            is_abandoned: false,
        }
    }

    /// Stops all that has been sent, and waits until the server is idle, or else abandons it.
    pub(super) async fn halt(&mut self) {
        if timeout(STOP_WAIT, self.cancel_all()).await != Ok(true) {
            self.abandon();
        }
    }

    async fn cancel_all(&self) -> bool {
        let token = self.client.cancel_token();
        // The server answers in order, so this follows the end of every statement.
        let mut idle = pin!(self.client.check_connection());
        // A request stops one statement of a pipeline, or none if it comes between two.
        while timeout(GRACE, &mut idle).await.is_err() {
            if self.peer.cancel(&token, &self.tls).await.is_err() {
                return false;
            }
        }
        // The last signal has been sent. A session takes it before it reads another message, and
        // ignores it as it is idle.
        self.client.check_connection().await.is_ok()
    }

    /// Closes the socket, which has the server roll back.
    pub(super) fn abandon(&mut self) {
        self.is_abandoned = true;
        self.driver.0.abort();
    }

    pub(super) fn is_broken(&self) -> bool {
        self.is_abandoned || self.client.is_closed()
    }

    /// Says goodbye, so that the server logs no error.
    pub(super) async fn close(mut self) -> Peer {
        drop(self.client);
        let _ = timeout(STOP_WAIT, &mut self.driver.0).await;
        self.peer
    }
}
