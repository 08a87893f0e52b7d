//! One timer for all requests, so that a quick one sets none.

use std::cell::Cell;
use std::rc::Rc;

use casemate_child::meter::{Overhead, metered};
use casemate_loan::IDLE;
use tokio::sync::Notify;
use tokio::task::spawn_local;
use tokio::time::sleep;

#[derive(Default)]
pub(super) struct Bell {
    listeners: Notify,
    is_set: Cell<bool>,
}

impl Bell {
    /// Resolves within [`IDLE`] of its first poll.
    pub(super) async fn next_ring(self: &Rc<Self>) {
        if !self.is_set.replace(true) {
            let bell = self.clone();
            spawn_local(metered(Overhead::Upkeep, async move {
                sleep(IDLE).await;
                bell.is_set.set(false);
                bell.listeners.notify_waiters();
            }));
        }
        self.listeners.notified().await;
    }
}
