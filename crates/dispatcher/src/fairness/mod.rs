//! Which request a service takes next, and which it never will. It is given the time, and does no
//! I/O.
//!
//! A higher priority always goes first. Within one, ranges take turns. A range that has clients in
//! several classes counts as one range in each.
//!
//! - `account`: what one range has asked for.
//! - `line`: the requests that wait.
//! - `gauge`: finds the limit for a range that saturates the service.

mod account;
mod gauge;
mod line;
#[cfg(test)]
mod scenarios;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::time::{Duration, Instant};

use self::account::Account;
pub(crate) use self::account::Ticket;
use self::line::Line;
pub(crate) use self::line::MAX_WAIT;
use crate::range::Range;

/// A range is heavy with so many requests at work or waiting.
pub(crate) const HEAVY: usize = 8;

/// Between calls of [`Fairness::tick`].
pub(crate) const TICK: Duration = Duration::from_millis(100);
/// Between reviews of all the accounts.
const REVIEW: Duration = Duration::from_secs(1);

/// For how long a range that has left is remembered.
const MEMORY: Duration = Duration::from_secs(60);
/// With more accounts than this, a range is forgotten as soon as it leaves.
const MAX_REMEMBERED: usize = 16 * 1024;

/// Those who share an account: one range's clients of one class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Party {
    pub range: Range,
    pub class: u8,
    pub priority: i16,
}

/// A range is seldom in two classes, and hashing is on every request's path.
impl Hash for Party {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.range.hash(state);
    }
}

pub(crate) struct Fairness<T> {
    /// Whether it looks for a limit on heavy ranges.
    pub is_gauged: bool,
    accounts: HashMap<Party, Account<T>>,
    line: Line,
    turns: u64,
    reviewed: Instant,
    /// Some range was heavy or gauged at the last review, or has been since.
    has_heavy: bool,
    /// More ranges are watched than at the last tick.
    watches_more: bool,
}

impl<T> Fairness<T> {
    pub(crate) fn new(now: Instant) -> Self {
        Self {
            is_gauged: false,
            accounts: HashMap::new(),
            line: Line::default(),
            turns: 0,
            reviewed: now,
            has_heavy: false,
            watches_more: false,
        }
    }

    /// Begins a request for which the service has room, unless its range must wait.
    pub(crate) fn try_begin(&mut self, party: Party, now: Instant) -> Option<Ticket> {
        self.arrive(party, now, |account, turn| {
            (account.waiting.is_empty() && account.is_within_limit())
                .then(|| account.begin(party, turn, now))
        })
    }

    /// The request is no longer at work: its response has begun, or it has been given up.
    pub(crate) fn finish(&mut self, ticket: Ticket, is_answered: bool, now: Instant) {
        self.change(ticket.party, |it| it.finish(ticket, is_answered, now));
    }

    /// The last of a request, after [`Fairness::finish`].
    pub(crate) fn close(&mut self, ticket: Ticket) {
        self.change(ticket.party, |account| account.open -= 1);
    }

    /// How many of a range's requests are open or waiting.
    pub(crate) fn held_by(&self, party: Party) -> usize {
        self.accounts.get(&party).map_or(0, Account::held)
    }

    /// Whether each of the range's requests must be seen to end, so that it gets no lease.
    pub(crate) fn watches(&self, party: Party) -> bool {
        self.has_heavy && self.accounts.get(&party).is_some_and(Account::is_gauged)
    }

    /// Whether the range has been found to saturate the service.
    pub(crate) fn is_saturated_by(&self, party: Party) -> bool {
        self.accounts.get(&party).is_some_and(Account::saturates)
    }

    /// Lifts a limit that is only being tried, so that nobody is refused for its sake.
    pub(crate) fn call_off_trial(&mut self, party: Party, now: Instant) {
        self.change(party, |account| account.call_off_trial(now));
    }

    pub(crate) fn needs_ticks(&self) -> bool {
        self.waiting() > 0 || (self.has_heavy && self.is_contended())
    }

    /// True if it has begun to watch a range, whose leases must then be ended.
    pub(crate) fn tick(&mut self, now: Instant) -> bool {
        self.review_if_due(now);
        std::mem::take(&mut self.watches_more)
    }

    /// A range that is alone harms nobody, so it is neither watched nor held back.
    fn is_contended(&self) -> bool {
        self.is_gauged && self.accounts.len() > 1
    }

    /// `add` is given a number for the request's turn.
    fn arrive<R>(
        &mut self,
        party: Party,
        now: Instant,
        add: impl FnOnce(&mut Account<T>, u64) -> R,
    ) -> R {
        self.review_if_due(now);
        self.turns += 1;
        let new = || Account::new(self.turns, now);
        let account = self.accounts.entry(party).or_insert_with(new);
        self.line.follow(party, account, |account| {
            account.keep_time(now);
            account.used = now;
            let added = add(account, self.turns);
            self.has_heavy |= account.is_heavy();
            added
        })
    }

    /// The range must have a request that is open or waiting.
    fn change<R>(&mut self, party: Party, change: impl FnOnce(&mut Account<T>) -> R) -> R {
        let account = self.accounts.get_mut(&party).expect("it holds something");
        let changed = self.line.follow(party, account, change);
        if account.held() == 0 && self.accounts.len() > MAX_REMEMBERED {
            self.accounts.remove(&party);
        }
        changed
    }

    fn review_if_due(&mut self, now: Instant) {
        if now < self.reviewed + REVIEW {
            return;
        }
        (self.reviewed, self.has_heavy) = (now, false);
        let is_contended = self.is_contended();
        self.accounts.retain(|&party, account| {
            let review = |account: &mut Account<T>| account.review(is_contended, now);
            self.watches_more |= self.line.follow(party, account, review);
            self.has_heavy |= account.is_heavy() || account.is_gauged();
            account.held() > 0 || now < account.used + MEMORY
        });
    }
}
