//! When a statement must stop.

use casemate_wire::database::{CallId, Failure};
use tokio::time::{Instant, sleep_until};

use crate::job::Job;
use crate::link::Link;
use crate::transaction::Transaction;

#[derive(Clone, Copy)]
pub(super) struct Watch<'a> {
    pub(super) link: &'a Link,
    /// Absent if several callers share the statement, as none of them may stop it.
    pub(super) call: Option<CallId>,
    pub(super) transaction: Option<&'a Transaction>,
    pub(super) deadline: Instant,
}

impl<'a> Watch<'a> {
    pub(super) fn of(link: &'a Link, job: &Job) -> Self {
        Self {
            link,
            call: Some(job.id),
            transaction: None,
            deadline: job.deadline,
        }
    }

    /// Why no more may run for it.
    pub(super) fn check(&self, now: Instant) -> Result<(), Failure> {
        if self.link.is_cancelled(self.call) {
            Err(Failure::Cancelled)
        } else if self.transaction.is_some_and(Transaction::has_failed) {
            Err(Failure::Aborted)
        } else if now >= self.deadline {
            Err(Failure::Timeout)
        } else {
            Ok(())
        }
    }

    /// Waits until [`Watch::check`] fails. Cancel-safe.
    pub(super) async fn stop(self) {
        let failed = async {
            match self.transaction {
                Some(transaction) => transaction.failed().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            () = self.link.cancelled(self.call) => {}
            () = failed => {}
            () = sleep_until(self.deadline) => {}
        }
    }
}
