//! A worker keeps one connection, and runs one statement on it in each turn.

use std::rc::Rc;
use std::time::Instant;

use casemate_wire::database::{Failure, Output};

use crate::link::{Job, Link};
use crate::merge::Lookups;
use crate::sqlite::{Connection, Fault};
use crate::turns::{Lane, Turns};

/// Gives the connection back when the proxy closes, or when the connection breaks.
pub(crate) async fn work(
    lane: Lane,
    mut connection: Connection,
    turns: Rc<Turns>,
) -> (Lane, Connection) {
    while !connection.is_broken()
        && let Some(turn) = turns.next(lane).await
    {
        let link = &*turn.link;
        let mut jobs = link.take(lane);
        // What is left is for another worker.
        turns.wake();
        let now = Instant::now();
        jobs.retain(|job| match may_run(link, job, now) {
            Ok(()) => true,
            Err(failure) => {
                link.answer(job, Err(failure));
                false
            }
        });
        match &mut jobs[..] {
            [] => tokio::task::coop::consume_budget().await,
            [job] => run_alone(&mut connection, link, job, now).await,
            _ => run_merged(&mut connection, link, jobs, now).await,
        }
    }
    (lane, connection)
}

/// Either of these can have changed while the call waited.
fn may_run(link: &Link, job: &Job, now: Instant) -> Result<(), Failure> {
    if link.is_cancelled(job.id) {
        return Err(Failure::Cancelled);
    }
    if now >= job.deadline {
        return Err(Failure::Timeout);
    }
    Ok(())
}

async fn run_alone(connection: &mut Connection, link: &Link, job: &mut Job, start: Instant) {
    link.running(job.id, connection.interrupt());
    let result = connection.run(&job.entry, &job.arguments, job.deadline);
    let outcome = match result.await {
        Ok(Output::Rows(values)) => Ok(Output::Rows(job.binding.rows(values))),
        Ok(count) => Ok(count),
        Err(fault) if fault.failure == Failure::Timeout && link.is_cancelled(job.id) => {
            Err(Failure::Cancelled)
        }
        Err(Fault { failure, detail }) => {
            if let Some(detail) = detail {
                link.service.log_failure(&job.entry, &detail);
            }
            Err(failure)
        }
    };
    charge(std::slice::from_mut(job), start);
    link.answer(job, outcome);
}

async fn run_merged(connection: &mut Connection, link: &Link, mut jobs: Vec<Job>, start: Instant) {
    // If one key is slow, the other calls keep half of their time for running alone.
    let earliest = jobs.iter().map(|job| job.deadline).min().unwrap_or(start);
    let deadline = start + (earliest - start) / 2;
    let lookups = Lookups::new(&jobs);
    let (first, keys) = (&jobs[0], lookups.keys());
    let rows = connection.run_merged(&first.entry, &first.arguments, &keys, deadline);
    let outcomes = rows.await.ok().and_then(|rows| lookups.share_out(rows));
    charge(&mut jobs, start);
    match outcomes {
        Some(outcomes) => (jobs.iter().zip(outcomes)).for_each(|(job, got)| link.answer(job, got)),
        None => link.put_back(jobs),
    }
}

fn charge(jobs: &mut [Job], start: Instant) {
    let shared_by = jobs.len() as u32;
    let share = (start.elapsed() / shared_by).as_micros() as u64;
    for job in jobs {
        job.cost.micros += share;
        job.cost.shared_by = shared_by;
    }
}
