//! A turn's calls: one alone, look-ups merged into one statement, or reads sent back to back.

use std::collections::VecDeque;
use std::pin::pin;
use std::time::Duration;

use casemate_backend::{Connection, Isolation, Limits};
use casemate_wire::database::{Failure, Output};
use tokio::time::{Instant, sleep};

use super::steps::{Mishap, check_count, output};
use super::watch::Watch;
use super::{Worker, report};
use crate::catalog::Entry;
use crate::job::Job;
use crate::link::Link;
use crate::merge::{self, Lookups};
use crate::render::Scope;
use crate::turns::Lane;

/// How often a procedure is run before its conflict is the caller's to deal with.
const MAX_ATTEMPTS: u32 = 32;
/// The longest pause between those runs. Each is of random length, so that the rivals part.
const MAX_PAUSE: Duration = Duration::from_millis(32);

/// A read that took no longer than this may have others wait behind it.
const QUICK: Duration = Duration::from_millis(5);
/// After this long, the reads that still wait in a pipeline are given to other workers.
const PIPELINE_PATIENCE: Duration = Duration::from_millis(500);

/// Takes the oldest waiting call, and those that can run with it.
pub(super) fn gather(waiting: &mut VecDeque<Job>, pipeline: usize) -> Vec<Job> {
    let may_queue = |job: &Job| {
        let entry = &job.entry;
        entry.is_quick.get() && entry.procedure.merge.is_none() && !job.runs_alone
    };
    let count = waiting
        .iter()
        .take(pipeline)
        .take_while(|job| may_queue(job))
        .count();
    match count {
        0 | 1 => merge::gather(waiting),
        _ => waiting.drain(..count).collect(),
    }
}

/// Why a call has no result yet.
enum Setback<'a> {
    /// Before anything that could write was sent.
    Harmless(Mishap<'a>),
    Late(Mishap<'a>),
}

impl<'a, C: Connection> Worker<'a, C> {
    pub(super) async fn run_calls(&mut self, link: &Link, mut jobs: Vec<Job>, start: Instant) {
        // A call can have been cancelled, or have run out of time, while it waited.
        jobs.retain(|job| {
            let stopped = Watch::of(link, job).check(start).err();
            stopped
                .map(|failure| link.answer(job, Err(failure)))
                .is_none()
        });
        let Some(earliest) = jobs.iter().map(|job| job.deadline).min() else {
            return;
        };
        if jobs.len() == 1 {
            return self.run_alone(link, jobs.remove(0), start).await;
        }
        // If one is slow, the others keep half of their time for running alone.
        let deadline = start + (earliest - start) / 2;
        let watch = Watch {
            link,
            call: None,
            transaction: None,
            deadline,
        };
        let is_vetted = self.vet_all(&jobs, watch).await;
        let answered = match jobs[0].entry.procedure.merge {
            _ if !is_vetted => {
                self.charge(&jobs, start);
                0
            }
            Some(_) => self.run_merged(&jobs, watch, start).await,
            None => self.run_pipelined(&jobs, watch, start).await,
        };
        link.put_back(jobs.drain(answered..));
    }

    async fn vet_all(&mut self, jobs: &[Job], watch: Watch<'_>) -> bool {
        for job in jobs.iter().filter(|job| job.identity.is_some()) {
            if self
                .vet(job.identity.as_deref(), watch, false)
                .await
                .is_err()
            {
                return false;
            }
        }
        true
    }

    async fn run_alone(&mut self, link: &Link, job: Job, start: Instant) {
        let entry = job.entry.clone();
        let result = self
            .run_until_settled(&entry, &job, Watch::of(link, &job))
            .await;
        self.charge(std::slice::from_ref(&job), start);
        let is_plain_read = entry.lane == Lane::Read && entry.is_single();
        entry
            .is_quick
            .set(is_plain_read && start.elapsed() <= QUICK);
        match result {
            Ok(output) => link.answer(&job, Ok(output)),
            Err(Setback::Harmless(mishap)) if self.was_stale(&job, &mishap.fault.failure) => {
                link.put_back(std::iter::once(job));
            }
            Err(Setback::Harmless(mishap) | Setback::Late(mishap)) => {
                link.answer(&job, Err(report(link, &job, mishap)));
            }
        }
    }

    /// After a conflict the engine has rolled everything back, so running again repeats nothing.
    async fn run_until_settled<'e>(
        &mut self,
        entry: &'e Entry,
        job: &Job,
        watch: Watch<'_>,
    ) -> Result<Output, Setback<'e>>
    where
        'a: 'e,
    {
        self.vet(job.identity.as_deref(), watch, false)
            .await
            .map_err(Setback::Harmless)?;
        let mut attempts = 1;
        loop {
            match self.run_once(entry, job, watch).await {
                Err(Setback::Harmless(mishap) | Setback::Late(mishap))
                    if mishap.fault.failure == Failure::Conflict
                        && attempts < MAX_ATTEMPTS
                        && !self.connection.is_broken() => {}
                settled => return settled,
            }
            sleep(
                (MAX_PAUSE * attempts / 8)
                    .min(MAX_PAUSE)
                    .mul_f32(fastrand::f32()),
            )
            .await;
            attempts += 1;
        }
    }

    async fn run_once<'e>(
        &mut self,
        entry: &'e Entry,
        job: &Job,
        watch: Watch<'_>,
    ) -> Result<Output, Setback<'e>> {
        let isolation = match (entry.is_single(), entry.lane) {
            (true, Lane::Read) => {
                return self
                    .run_steps(entry, job, watch)
                    .await
                    .map_err(Setback::Harmless);
            }
            // Even one write needs a transaction. On its own it could commit and then be stopped,
            // or commit and return rows that are refused.
            (true, Lane::Write) => Isolation::Statement,
            (false, lane) => lane.isolation(),
        };
        self.connection
            .begin(isolation)
            .await
            .map_err(|fault| Setback::Harmless(fault.into()))?;
        match self.run_steps(entry, job, watch).await {
            Ok(output) => match self.connection.commit().await {
                Ok(()) => Ok(output),
                Err(mut fault) => {
                    if fault.failure == Failure::OutcomeUnknown && !entry.procedure.signature.writes
                    {
                        fault.failure = Failure::Unavailable;
                    }
                    Err(Setback::Late(fault.into()))
                }
            },
            Err(mishap) => {
                self.connection.rollback().await;
                Err(Setback::Late(mishap))
            }
        }
    }

    /// How many were answered: all, or none.
    async fn run_merged(&mut self, jobs: &[Job], watch: Watch<'_>, start: Instant) -> usize {
        let lookups = Lookups::new(jobs);
        let (first, keys) = (&jobs[0], lookups.keys());
        let scope = Scope {
            keys: Some(&keys),
            ..first.scope()
        };
        let limits = Limits {
            rows: self.shared.limits.rows,
            bytes: self.shared.limits.bytes,
        };
        let rows = self
            .run_statement(&first.entry, 0, &scope, limits, watch)
            .await;
        let outcomes = rows
            .ok()
            .and_then(|rows| lookups.share_out(rows.values, limits.bytes));
        self.charge(jobs, start);
        let outcomes = outcomes.unwrap_or_default();
        jobs.iter()
            .zip(outcomes)
            .map(|(job, outcome)| watch.link.answer(job, outcome))
            .count()
    }

    /// How many were answered, from the first.
    async fn run_pipelined(&mut self, jobs: &[Job], watch: Watch<'_>, start: Instant) -> usize {
        let link = watch.link;
        let watch = Watch {
            deadline: watch.deadline.min(start + PIPELINE_PATIENCE),
            ..watch
        };
        let queries = jobs
            .iter()
            .map(|job| job.entry.query(0, &job.scope(), self.limits(&job.entry)));
        let queries: Vec<_> = queries.map_while(Result::ok).collect();
        let (mut answered, mut has_trouble, mut last) = (0, false, start);
        let (bill, thread) = (self.bill, self.connection.thread_cpu());
        let answer = |rows| {
            let job = &jobs[answered];
            let step = &job.entry.procedure.steps[0];
            let outcome = check_count(&job.entry, &step.gives, rows);
            // These may be the doing of another call, or of the connection's age.
            let is_doubtful = |failure: &Failure| {
                matches!(
                    failure,
                    Failure::Cancelled
                        | Failure::Timeout
                        | Failure::Unavailable
                        | Failure::Conflict
                )
            };
            // No more results are kept for a service that is not reading them.
            has_trouble |= link.is_stalled()
                || outcome
                    .as_ref()
                    .is_err_and(|fault| is_doubtful(&fault.failure));
            if !has_trouble {
                let at = Some(&step.location);
                let outcome = outcome.map_err(|fault| report(link, job, Mishap { fault, at }));
                bill.charge(std::slice::from_ref(job), last, thread);
                (answered, last) = (answered + 1, Instant::now());
                link.answer(job, outcome.map(|rows| output(job, rows)));
            }
        };
        let stop = async {
            tokio::select! {
                () = watch.stop() => {}
                () = link.stalled() => {}
            }
        };
        self.connection.run_all(&queries, pin!(stop), answer).await;
        if answered < jobs.len() {
            self.charge(&jobs[answered..], last);
        }
        if start.elapsed() > QUICK * jobs.len() as u32 {
            jobs.iter().for_each(|job| job.entry.is_quick.set(false));
        }
        answered
    }
}
