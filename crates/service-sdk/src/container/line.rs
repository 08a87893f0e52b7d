//! Which of the lower classes' polls run next, and when the event loop must first look for I/O.
//!
//! They run in slices. Between two slices the loop looks, so a request of a higher class that has
//! arrived meanwhile waits only for the end of the poll that was running.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::task::Waker;
use std::time::{Duration, Instant};

/// A look costs a few microseconds, so this makes it a hundredth of the work.
const SLICE: Duration = Duration::from_micros(250);
/// The most that are called for one slice.
const MAX_BATCH: usize = 256;
/// This often, one that has waited so long goes first, whatever its class. It may hold a lock or a
/// transaction that a higher class needs.
const MERCY: Duration = Duration::from_millis(100);

type Key = (Reverse<i16>, u64);

/// A place in the line. It is kept until its holder runs.
#[derive(Clone, Copy)]
pub(super) struct Ticket {
    key: Key,
    pub since: Instant,
}

/// It has at most one entry for each strand of the requests in hand.
pub(super) struct Line {
    waiting: BTreeMap<Key, (Instant, Waker)>,
    tickets: u64,
    /// Since the last look, and by how many polls.
    spent: Duration,
    polls: usize,
    /// As many as seem to fit in a slice. Light polls then share their writes, and heavy ones are
    /// not woken in vain.
    batch: usize,
    last_mercy: Option<Instant>,
}

impl Line {
    pub(super) const fn new() -> Self {
        Self {
            waiting: BTreeMap::new(),
            tickets: 0,
            spent: Duration::ZERO,
            polls: 0,
            batch: 1,
            last_mercy: None,
        }
    }

    /// Whether a poll may run now. If not, it has a `ticket`, and will be woken.
    pub(super) fn ask(
        &mut self,
        priority: i16,
        ticket: &mut Option<Ticket>,
        waker: &Waker,
        now: Instant,
    ) -> bool {
        let is_next = match ticket {
            Some(ticket) => !self.waiting.contains_key(&ticket.key),
            None => (self.waiting.keys().next()).is_none_or(|(first, _)| first.0 < priority),
        };
        if is_next && self.spent < SLICE {
            return true;
        }
        let ticket = ticket.get_or_insert_with(|| {
            self.tickets += 1;
            let key = (Reverse(priority), self.tickets);
            Ticket { key, since: now }
        });
        let entry = (ticket.since, waker.clone());
        self.waiting.insert(ticket.key, entry);
        false
    }

    pub(super) fn ran(&mut self, time: Duration) {
        self.spent += time;
        self.polls += 1;
    }

    pub(super) fn leave(&mut self, ticket: Ticket) -> Option<Waker> {
        self.waiting.remove(&ticket.key).map(|(_, waker)| waker)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// The loop has just looked. Begins a slice, and gives those to wake for it, in order.
    pub(super) fn call(&mut self, now: Instant) -> Vec<Waker> {
        self.batch = match self.spent < SLICE {
            true => (2 * self.batch).min(MAX_BATCH),
            false => self.polls.clamp(1, MAX_BATCH),
        };
        (self.spent, self.polls) = (Duration::ZERO, 0);
        let starved = self.starved(now).and_then(|key| self.waiting.remove(&key));
        let next = std::iter::from_fn(|| Some(self.waiting.pop_first()?.1));
        let called = starved.into_iter().chain(next).take(self.batch);
        called.map(|(_, waker)| waker).collect()
    }

    fn starved(&mut self, now: Instant) -> Option<Key> {
        if self.last_mercy.is_some_and(|last| now < last + MERCY) {
            return None;
        }
        self.last_mercy = Some(now);
        let (key, (since, _)) = self.waiting.iter().min_by_key(|((_, number), _)| number)?;
        (now >= *since + MERCY).then_some(*key)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;
    use std::sync::{Arc, Mutex};
    use std::task::Wake;

    use super::*;

    const MILLI: Duration = Duration::from_millis(1);

    struct Task(usize, Arc<Mutex<VecDeque<usize>>>);

    impl Wake for Task {
        fn wake(self: Arc<Self>) {
            self.1.lock().unwrap().push_back(self.0);
        }
    }

    /// Tasks that always have more to do, each with a priority and a cost for a poll. Gives those
    /// that ran in each slice, and how many were woken in vain.
    fn saturate(tasks: &[(i16, Duration)], slices: usize) -> (Vec<Vec<usize>>, usize) {
        let runnable = Arc::new(Mutex::new((0..tasks.len()).collect::<VecDeque<_>>()));
        let (mut line, mut now, mut vain) = (Line::new(), Instant::now(), 0);
        let mut tickets = vec![None; tasks.len()];
        let slices = (0..slices).map(|_| {
            let mut ran = Vec::new();
            while let Some(task) = { || runnable.lock().unwrap().pop_front() }() {
                let (priority, cost) = tasks[task];
                let waker = Waker::from(Arc::new(Task(task, runnable.clone())));
                let was_called = tickets[task].is_some();
                if line.ask(priority, &mut tickets[task], &waker, now) {
                    (tickets[task], now) = (None, now + cost);
                    line.ran(cost);
                    ran.push(task);
                    waker.wake();
                } else {
                    vain += usize::from(was_called);
                }
            }
            line.call(now).into_iter().for_each(Waker::wake);
            ran
        });
        (slices.collect(), vain)
    }

    #[test]
    fn heavy_polls_have_a_slice_each_in_turn_and_none_is_woken_in_vain() {
        let (slices, vain) = saturate(&[(0, MILLI); 8], 80);
        let expected: Vec<_> = (0..80).map(|slice| vec![slice % 8]).collect();
        assert_eq!((slices, vain), (expected, 0));
    }

    #[test]
    fn light_polls_share_a_slice() {
        let (slices, _) = saturate(&[(0, SLICE / 25); 100], 50);
        assert!(slices.iter().all(|slice| slice.len() == 25));
    }

    #[test]
    fn a_lower_class_runs_only_by_mercy_while_a_higher_one_waits() {
        let (slices, _) = saturate(&[(5, MILLI), (-1, MILLI), (5, MILLI)], 1000);
        let lower = slices.iter().filter(|slice| slice.contains(&1)).count();
        assert!((4..=10).contains(&lower), "{lower}");
    }

    #[test]
    fn no_slice_goes_on_past_the_poll_that_spends_it_and_everyone_runs() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20 {
            let task = |_| (random.i16(-2..2), MILLI / random.u32(1..40));
            let tasks: Vec<_> = (0..6).map(task).collect();
            let (slices, _) = saturate(&tasks, 6000);
            for slice in &slices {
                let before_last = slice.iter().rev().skip(1).map(|&task| tasks[task].1);
                assert!(!slice.is_empty() && before_last.sum::<Duration>() < SLICE);
            }
            let has_run = |task| slices.iter().any(|slice| slice.contains(&task));
            assert!((0..6).all(has_run), "{tasks:?}");
        }
    }
}
