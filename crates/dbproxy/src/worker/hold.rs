//! A turn that is a service's transaction. It holds the worker until it ends, or its time does.

use std::rc::Rc;

use casemate_backend::Connection;
use casemate_wire::database::{CallId, Failure, Output};
use tokio::time::Instant;

use super::steps::Mishap;
use super::watch::Watch;
use super::{Worker, report};
use crate::catalog::Entry;
use crate::identity::Identity;
use crate::job::Job;
use crate::link::Link;
use crate::transaction::{Next, Transaction};

#[derive(Default)]
struct Progress {
    has_begun: bool,
    /// The last token that was found live. It stays so for the transaction, even one that revokes it.
    vetted: Option<Rc<Identity>>,
}

impl<'a, C: Connection> Worker<'a, C> {
    pub(super) async fn hold(
        &mut self,
        link: &Link,
        transaction: &Rc<Transaction>,
        start: Instant,
    ) {
        let deadline = start + self.shared.limits.transaction_timeout;
        let whole = Watch {
            link,
            call: None,
            transaction: Some(transaction),
            deadline,
        };
        let mut progress = Progress::default();
        let (failed, cause) = loop {
            let job = match next(transaction, whole).await {
                Next::Call(job) => job,
                Next::Commit(id) => return self.commit(link, id).await,
                Next::RollBack => break (None, whole.check(Instant::now()).err()),
            };
            let (entry, began) = (job.entry.clone(), Instant::now());
            let watch = Watch {
                call: Some(job.id),
                deadline: deadline.min(job.deadline),
                ..whole
            };
            let result = self.run_inside(&entry, &job, watch, &mut progress).await;
            self.charge(std::slice::from_ref(&job), began);
            match result {
                Ok(output) => link.answer(&job, Ok(output)),
                Err(mishap)
                    if !progress.has_begun && self.was_stale(&job, &mishap.fault.failure) =>
                {
                    return transaction.put_back(link, job);
                }
                Err(mishap) => {
                    let failure = report(link, &job, mishap);
                    break (Some((job, failure)), None);
                }
            }
        };
        if progress.has_begun {
            let start = Instant::now();
            self.connection.rollback().await;
            self.bill.charge_again(start, self.connection.thread_cpu());
        }
        if cause == Some(Failure::Timeout) {
            let (caller, limit) = (&link.service.caller, self.shared.limits.transaction_timeout);
            link.service.log(|| {
                format!(
                    "a transaction of {caller} was rolled back after {limit:?}\n\
                     help: wait for nothing else inside a transaction, or raise `transaction_timeout`"
                )
            });
        }
        if let Some((job, failure)) = failed {
            link.answer(&job, Err(failure));
        }
        transaction.fail(link, cause.unwrap_or(Failure::Aborted));
    }

    async fn run_inside<'e>(
        &mut self,
        entry: &'e Entry,
        job: &Job,
        watch: Watch<'_>,
        progress: &mut Progress,
    ) -> Result<Output, Mishap<'e>>
    where
        'a: 'e,
    {
        watch.check(Instant::now())?;
        if let Some(identity) = &job.identity
            && !progress
                .vetted
                .as_ref()
                .is_some_and(|vetted| Rc::ptr_eq(vetted, identity))
        {
            self.vet(Some(identity), watch, progress.has_begun).await?;
            progress.vetted = Some(identity.clone());
        }
        if !progress.has_begun {
            self.connection
                .begin(watch.link.transaction_lane.isolation())
                .await?;
            progress.has_begun = true;
        }
        self.run_steps(entry, job, watch).await
    }

    async fn commit(&mut self, link: &Link, id: CallId) {
        let start = Instant::now();
        let outcome = self.connection.commit().await.map_err(|fault| {
            // A conflict is routine, and the service's to try again.
            if fault.failure != Failure::Conflict {
                link.service
                    .log(|| format!("a commit failed for {}: {fault}", link.service.caller));
            }
            fault.failure
        });
        let cost = self.bill.charge_again(start, self.connection.thread_cpu());
        link.settle(id, cost, outcome.map(|()| Output::Count(0)));
    }
}

async fn next(transaction: &Transaction, whole: Watch<'_>) -> Next {
    let next = async {
        // No more results are made for a service that is not reading them.
        if whole.link.is_stalled() {
            whole.link.flushed().await;
        }
        transaction.next().await
    };
    tokio::select! {
        biased;
        () = whole.stop() => Next::RollBack,
        next = next => next,
    }
}
