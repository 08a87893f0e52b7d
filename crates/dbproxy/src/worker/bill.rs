//! What a worker spends, and the calls that it is charged to.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use casemate_child::meter::{self, Account, Figures, Kitty, Overhead, nanos};
use casemate_wire::database::Cost;
use tokio::time::Instant;

use crate::job::Job;

/// One worker's. Its task's time on the event loop goes into the kitty.
#[derive(Default)]
pub(super) struct Bill {
    pub(super) kitty: Kitty,
    /// How much of the CPU time of the connection's own thread has been charged.
    thread: Cell<Duration>,
    /// Who shared the last charge, each with its number of calls.
    payers: RefCell<Vec<(Account, u32)>>,
}

impl Bill {
    /// For a new connection. `thread` is always the CPU clock of the connection's own thread.
    pub(super) fn open(&self, thread: Duration) {
        meter::pay(Overhead::Startup, self.kitty.take());
        meter::add_cpu(Overhead::Startup, thread);
        self.thread.set(thread);
    }

    /// Adds to each call an equal share of the time since `start`, and of the CPU time since the
    /// last charge.
    pub(super) fn charge(&self, jobs: &[Job], start: Instant, thread: Duration) {
        let runs = jobs.chunk_by(|a, b| a.account == b.account);
        let mut payers = self.payers.borrow_mut();
        payers.clear();
        payers.extend(runs.map(|run| (run[0].account, run.len() as u32)));
        drop(payers);
        let share = self.charge_again(start, thread);
        jobs.iter().for_each(|job| job.add_run(share, start));
    }

    /// The same for a transaction's commit or rollback, which its last call pays for. Gives one share.
    pub(super) fn charge_again(&self, start: Instant, thread: Duration) -> Cost {
        let payers = self.payers.borrow();
        let shared_by = payers.iter().map(|&(_, calls)| calls).sum::<u32>().max(1);
        let time = start.elapsed() / shared_by;
        let own = self.kitty.take() / shared_by;
        let engine = thread.saturating_sub(self.thread.replace(thread)) / shared_by;
        for &(account, calls) in payers.iter() {
            let figures = Figures {
                cpu_ns: nanos(engine * calls),
                database_ns: nanos(time * calls),
                ..Figures::default()
            };
            meter::add(account, figures);
            meter::pay(account, own * calls);
        }
        Cost {
            micros: time.as_micros() as u64,
            shared_by,
            cpu_nanos: nanos(own + engine),
            queue_micros: 0,
        }
    }

    /// Ends a turn. What has been spent since the last charge went on its replies.
    pub(super) fn close(&self) {
        let mut payers = self.payers.borrow_mut();
        let shared_by = payers.iter().map(|&(_, calls)| calls).sum::<u32>();
        if shared_by > 0 {
            let own = self.kitty.take() / shared_by;
            (payers.drain(..)).for_each(|(account, calls)| meter::pay(account, own * calls));
        }
    }
}
