//! Finds out whether the server has hung. The launcher cannot, since the adapter answers its pings.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::pool::Pool;

const BETWEEN_TRIES: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Watch {
    doubt: Notify,
    has_answered: Cell<bool>,
    excuse: Excuse,
}

/// Held while the server is kept waiting by a client. Slow ones can occupy all of its threads.
#[derive(Clone, Default)]
pub(crate) struct Excuse(Rc<()>);

impl Watch {
    pub(crate) fn answered(&self) {
        self.has_answered.set(true);
    }

    pub(crate) fn excuse(&self) -> Excuse {
        self.excuse.clone()
    }

    /// A request was too late, or could not connect. That may be the fault of one handler alone.
    pub(crate) fn doubt(&self) {
        self.doubt.notify_one();
    }

    /// Returns once a doubt has been followed by no answer, to a request or a probe, for so long.
    pub(crate) async fn hung(&self, pool: &Pool, patience: Duration) {
        loop {
            self.doubt.notified().await;
            self.has_answered.set(false);
            let probe = async {
                while pool.probe().await.is_err() {
                    sleep(BETWEEN_TRIES).await;
                }
            };
            let is_silent = timeout(patience, probe).await.is_err() && !self.has_answered.get();
            if is_silent && Rc::strong_count(&self.excuse.0) == 1 {
                return;
            }
        }
    }
}
