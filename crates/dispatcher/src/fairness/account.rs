//! What one range has asked of one service.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::gauge::{Answer, Gauge};
use super::{HEAVY, Party};

/// A range is gauged only when it has been heavy for this long, which a page's load is not.
const SUSTAINED: Duration = Duration::from_secs(2);
/// Answers may come in a batch, so a range can be light for this long without a break in that.
const LULL: Duration = Duration::from_millis(100);

/// How long a range is left alone when its gauge ends.
const REST: Duration = Duration::from_secs(5);
/// And after each trial in a row that was in vain, in seconds.
const RESTS: [u64; 3] = [5, 30, 60];

/// A range's place in the line. The least goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Turn {
    Arrived(u64),
    Served(u64),
}

/// A request that has begun.
#[derive(Clone, Copy)]
pub(crate) struct Ticket {
    pub party: Party,
    began: Instant,
    /// How many of its range's requests were then at work, and how many had been answered.
    ahead: usize,
    answers: usize,
}

pub(super) struct Waiter<T> {
    pub since: Instant,
    /// Higher goes first, but only among its own party's requests.
    pub rank: i16,
    pub request: T,
}

pub(super) struct Account<T> {
    pub turn: Turn,
    /// By rank, and then oldest first.
    pub waiting: VecDeque<Waiter<T>>,
    /// Begun and not closed.
    pub open: usize,
    /// Begun and not answered.
    pub at_work: usize,
    /// The last times that it had anything here, was heavy, and had been light for a [`LULL`].
    pub used: Instant,
    heavy: Instant,
    light: Instant,
    answers: usize,
    gauge: Option<Box<Gauge>>,
    rests_until: Instant,
    vain_trials: usize,
}

impl<T> Account<T> {
    pub(super) fn new(turn: u64, now: Instant) -> Self {
        Self {
            turn: Turn::Arrived(turn),
            waiting: VecDeque::new(),
            open: 0,
            at_work: 0,
            used: now,
            heavy: now,
            light: now,
            answers: 0,
            gauge: None,
            rests_until: now,
            vain_trials: 0,
        }
    }

    pub(super) fn held(&self) -> usize {
        self.open + self.waiting.len()
    }

    pub(super) fn is_heavy(&self) -> bool {
        self.at_work + self.waiting.len() >= HEAVY
    }

    pub(super) fn is_gauged(&self) -> bool {
        self.gauge.is_some()
    }

    pub(super) fn saturates(&self) -> bool {
        self.gauge.as_ref().is_some_and(|gauge| gauge.is_proven())
    }

    pub(super) fn is_within_limit(&self) -> bool {
        let limit = self.gauge.as_ref().and_then(|gauge| gauge.limit());
        limit.is_none_or(|limit| self.at_work < limit)
    }

    pub(super) fn begin(&mut self, party: Party, turn: u64, now: Instant) -> Ticket {
        let ticket = Ticket {
            party,
            began: now,
            ahead: self.at_work,
            answers: self.answers,
        };
        self.turn = Turn::Served(turn);
        self.open += 1;
        self.at_work += 1;
        ticket
    }

    pub(super) fn finish(&mut self, ticket: Ticket, is_answered: bool, now: Instant) {
        self.keep_time(now);
        self.at_work -= 1;
        if !is_answered {
            return;
        }
        let answer = Answer {
            began: ticket.began,
            ahead: ticket.ahead,
            waited_for: self.answers.wrapping_sub(ticket.answers),
        };
        self.answers = self.answers.wrapping_add(1);
        if let Some(gauge) = &mut self.gauge
            && gauge.count(&answer, now).is_break()
        {
            self.end_gauge(now);
        }
    }

    /// Call it before the number of its requests changes.
    pub(super) fn keep_time(&mut self, now: Instant) {
        if self.is_heavy() {
            self.heavy = now;
        } else if now > self.heavy + LULL {
            self.light = now;
            self.end_gauge(now);
        }
    }

    /// True if it begins to gauge the range.
    pub(super) fn review(&mut self, is_contended: bool, now: Instant) -> bool {
        self.keep_time(now);
        if self.held() > 0 {
            self.used = now;
        }
        if self.waiting.is_empty() {
            self.waiting.shrink_to_fit();
        }
        if !is_contended || self.gauge.as_ref().is_some_and(|it| it.is_stalled(now)) {
            self.end_gauge(now);
        }
        let is_due = now >= self.rests_until.max(self.light + SUSTAINED);
        let begins = is_contended && is_due && !self.is_gauged();
        if begins {
            self.gauge = Some(Box::new(Gauge::new(now)));
        }
        begins
    }

    pub(super) fn call_off_trial(&mut self, now: Instant) {
        if self.gauge.as_ref().is_some_and(|gauge| gauge.is_on_trial()) {
            self.end_gauge(now);
        }
    }

    fn end_gauge(&mut self, now: Instant) {
        let Some(gauge) = self.gauge.take() else {
            return;
        };
        self.rests_until = now + REST;
        if gauge.is_on_trial() {
            self.rests_until = now + Duration::from_secs(RESTS[self.vain_trials]);
            self.vain_trials = (self.vain_trials + 1).min(RESTS.len() - 1);
        } else if gauge.is_proven() {
            self.vain_trials = 0;
        }
    }
}
