//! From readings of two clocks to CPU time for each payer.
//!
//! The CPU clock costs forty times what the monotonic one does. So the edges of spans, which cut
//! a thread's time into stretches, read only the second. Now and then a batch of stretches is
//! settled against the first, to take out the time for which the thread was not running. That
//! never lengthens a stretch, and one that no span covered takes its part of the batch with it.
//!
//! A wait is mostly sleep, so only the CPU clock can time it. When batches are tiny that would
//! cost too much: some waits are timed, and the rest are taken to cost what those did.

use casemate_wire::usage::Overhead;

use super::ledger::{Ledger, Payer};
use crate::system;

const MICRO: u64 = 1000;
/// A stretch so long is settled at once, and is the first to lose any time that was not CPU.
const LONG: u64 = 100 * MICRO;
/// The most working time in a batch.
const BATCH: u64 = 1000 * MICRO;
/// A wait is timed if the thread has worked so long since the last that was...
const WORK_BETWEEN_SAMPLES: u64 = 400 * MICRO;
/// ...or so long has passed. A longer sleep leaves the caches cold, and is not typical.
const TIME_BETWEEN_SAMPLES: u64 = 2000 * MICRO;
/// If settling seems to take longer, the thread was preempted meanwhile.
const LONGEST_SETTLING: u64 = 10 * MICRO;
/// Less overhead than this is not worth a report of its own. An idle process has only its pings.
pub(super) const NEWS: u64 = 2000 * MICRO;

/// Readings, in nanoseconds.
pub(super) trait Source {
    fn monotonic(&self) -> u64;
    fn cpu(&self) -> u64;
}

pub(super) struct Kernel;

impl Source for Kernel {
    fn monotonic(&self) -> u64 {
        system::monotonic()
    }

    fn cpu(&self) -> u64 {
        system::thread_cpu()
    }
}

pub(super) struct Clock<S> {
    source: S,
    /// If not, the thread may sleep unseen, so each outermost span is a batch of its own.
    is_event_loop: bool,
    payer: Option<Payer>,
    /// When the current stretch began.
    edge: u64,
    /// The sum of all stretches, less what the long ones have lost.
    worked: u64,
    batch: Batch,
    waits: Waits,
    ledger: Ledger,
    /// While the reporter sleeps until there is news: `worked`, when it went to sleep.
    awaited_since: Option<u64>,
}

struct Batch {
    stretches: Vec<(Option<Payer>, u64)>,
    /// Their sum.
    length: u64,
    /// Who pays for time that went into a kitty.
    payments: Vec<(Payer, u64)>,
    /// What its waits that were not timed are taken to have cost.
    waits: u64,
    /// The CPU clock at its start.
    cpu: u64,
}

struct Waits {
    is_timing: bool,
    /// The monotonic clock, and `worked`, at the start of the last that was timed.
    sampled: (u64, u64),
    /// A moving average of the CPU time of those that slept.
    typical: u64,
}

impl<S: Source> Clock<S> {
    pub(super) const fn new(source: S) -> Self {
        Self {
            source,
            is_event_loop: false,
            payer: None,
            edge: 0,
            worked: 0,
            batch: Batch {
                stretches: Vec::new(),
                length: 0,
                payments: Vec::new(),
                waits: 0,
                cpu: 0,
            },
            waits: Waits {
                is_timing: false,
                sampled: (0, 0),
                typical: 0,
            },
            ledger: Ledger::new(),
            awaited_since: None,
        }
    }

    /// From now on, each of this thread's waits is announced.
    pub(super) fn become_event_loop(&mut self) {
        self.is_event_loop = true;
        self.begin();
    }

    /// Gives the payer to go back to.
    pub(super) fn enter(&mut self, payer: Payer) -> Option<Payer> {
        match self.is_running() {
            true => self.lap(),
            false => self.begin(),
        }
        self.payer.replace(payer)
    }

    /// Gives the payer that is left.
    pub(super) fn leave(&mut self, outer: Option<Payer>) -> Option<Payer> {
        match self.is_event_loop || outer.is_some() {
            true => self.lap(),
            false => self.close_batch(),
        }
        std::mem::replace(&mut self.payer, outer)
    }

    pub(super) fn switch(&mut self, payer: Payer) {
        if self.payer != Some(payer) {
            self.lap();
            self.claim(payer);
        }
    }

    pub(super) fn claim(&mut self, payer: Payer) {
        self.payer = self.payer.and(Some(payer));
    }

    pub(super) fn pay(&mut self, payer: Payer, time: u64) {
        self.batch.payments.push((payer, time));
    }

    pub(super) fn lap(&mut self) {
        if self.is_running() && (self.cut() >= LONG || self.batch.length >= BATCH) {
            self.settle();
        }
    }

    /// Brings the ledger up to date.
    pub(super) fn close_batch(&mut self) {
        if self.is_running() {
            self.cut();
            self.settle();
        }
    }

    pub(super) fn before_wait(&mut self) {
        let is_long = self.cut() >= LONG;
        let (time, worked) = self.waits.sampled;
        self.waits.is_timing = is_long
            || self.worked.saturating_sub(worked) >= WORK_BETWEEN_SAMPLES
            || self.edge - time >= TIME_BETWEEN_SAMPLES;
        if self.waits.is_timing {
            self.settle();
            self.waits.sampled = (self.edge, self.worked);
        }
    }

    pub(super) fn after_wait(&mut self) {
        let now = self.source.monotonic();
        let length = now - std::mem::replace(&mut self.edge, now);
        if !self.waits.is_timing {
            self.batch.waits += length.min(self.waits.typical);
            return;
        }
        // The batch holds only the settling that came just before the wait.
        let cpu = self.source.cpu();
        let spent = cpu.saturating_sub(self.batch.cpu + self.batch.length);
        self.batch.waits = spent.min(length);
        let has_slept = spent < length - length / 8;
        if has_slept && length < TIME_BETWEEN_SAMPLES {
            self.waits.typical = match self.waits.typical {
                0 => spent,
                typical => (7 * typical + spent) / 8,
            };
        }
        self.settle_at(cpu);
    }

    pub(super) fn is_event_loop(&self) -> bool {
        self.is_event_loop
    }

    pub(super) fn payer(&self) -> Option<Payer> {
        self.payer
    }

    pub(super) fn worked(&self) -> u64 {
        self.worked
    }

    pub(super) fn ledger(&mut self) -> &mut Ledger {
        &mut self.ledger
    }

    pub(super) fn set_awaited(&mut self, is_awaited: bool) {
        self.awaited_since = is_awaited.then_some(self.worked);
    }

    pub(super) fn has_news_to_tell(&self) -> bool {
        if !self.is_event_loop {
            return self.ledger.has_accounts() || self.ledger.overhead() > 0;
        }
        self.awaited_since.is_some_and(|since| {
            matches!(self.payer, Some(Payer::Account(_)))
                || self.ledger.has_accounts()
                || self
                    .ledger
                    .overhead()
                    .max(self.worked.saturating_sub(since))
                    >= NEWS
        })
    }

    fn is_running(&self) -> bool {
        self.is_event_loop || self.payer.is_some()
    }

    fn begin(&mut self) {
        self.batch.stretches.clear();
        self.batch.length = 0;
        self.batch.cpu = self.source.cpu();
        self.edge = self.source.monotonic();
    }

    /// Ends the current stretch, and gives its length.
    fn cut(&mut self) -> u64 {
        let now = self.source.monotonic();
        let length = now - std::mem::replace(&mut self.edge, now);
        self.batch.stretches.push((self.payer, length));
        self.batch.length += length;
        self.worked += length;
        length
    }

    fn settle(&mut self) {
        self.settle_at(self.source.cpu());
    }

    /// `cpu` is the CPU clock at the last edge.
    fn settle_at(&mut self, cpu: u64) {
        let batch = &mut self.batch;
        let spent = cpu.saturating_sub(std::mem::replace(&mut batch.cpu, cpu));
        let waits = std::mem::take(&mut batch.waits).min(spent);
        self.ledger.add_cpu(Overhead::Waits.into(), waits);
        let spent = spent - waits;

        if let Some((_, long @ LONG..)) = batch.stretches.last_mut() {
            let lost = batch.length.saturating_sub(spent).min(*long);
            *long -= lost;
            batch.length -= lost;
            self.worked -= lost;
        }
        let running = (spent as f64 / batch.length.max(1) as f64).min(1.0);
        let covered = (batch.stretches.drain(..)).filter_map(|(payer, time)| Some((payer?, time)));
        for (payer, time) in covered.chain(batch.payments.drain(..)) {
            self.ledger.add_cpu(payer, (time as f64 * running) as u64);
        }

        let now = self.source.monotonic();
        batch.length = (now - std::mem::replace(&mut self.edge, now)).min(LONGEST_SETTLING);
        let settling = (Some(Overhead::Accounting.into()), batch.length);
        batch.stretches.push(settling);
    }
}
