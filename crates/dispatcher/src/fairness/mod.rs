//! Which request a service takes next, and which it never will. It is given the time, and does no
//! I/O.
//!
//! - `account`: what one range has asked for.
//! - `line`: the requests that wait.
//! - `gauge`: finds the limit for heavy ranges.

mod account;
mod gauge;
mod line;
#[cfg(test)]
mod scenarios;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use self::account::{Account, Turn};
use self::gauge::{Answer, Gauge};
pub(crate) use self::line::MAX_WAIT;
use crate::range::Range;

/// A range is heavy with so many requests at work or waiting. A browser opens six connections.
pub(crate) const HEAVY: usize = 8;

const PERIOD: Duration = Duration::from_secs(1);

/// After so many periods with no answer, what a range has at work is taken for streams or uploads.
const STALL: u64 = 2;
/// For how many periods a range that has left is remembered.
const MEMORY: u64 = 60;
/// With more accounts than this, a light range is forgotten as soon as it leaves.
const MAX_REMEMBERED: usize = 16 * 1024;

/// A request that has begun.
#[derive(Clone, Copy)]
pub(crate) struct Ticket {
    pub range: Range,
    period: u64,
}

pub(crate) struct Fairness<T> {
    /// Whether it looks for a limit on heavy ranges.
    pub is_gauged: bool,
    accounts: HashMap<Range, Account<T>>,
    /// The ranges that have requests waiting.
    line: BTreeMap<Turn, Range>,
    turns: u64,
    waiting: usize,
    at_work: usize,
    heavy_at_work: usize,
    /// Of those, the ones of ranges that had gone long without an answer when this period began.
    stalled: usize,
    heavy_ranges: usize,
    gauge: Gauge,
    /// More ranges are watched than at the last tick.
    watches_more: bool,
    period: u64,
    period_began: Instant,
    trial_period: u64,
    /// Until then, heavy ranges may be waiting only because of a trial, and are not shed for it.
    excused_until: Instant,
}

impl<T> Fairness<T> {
    pub(crate) fn new(now: Instant) -> Self {
        Self {
            is_gauged: false,
            accounts: HashMap::new(),
            line: BTreeMap::new(),
            turns: 0,
            waiting: 0,
            at_work: 0,
            heavy_at_work: 0,
            stalled: 0,
            heavy_ranges: 0,
            gauge: Gauge::default(),
            watches_more: false,
            period: 0,
            period_began: now,
            trial_period: 0,
            excused_until: now,
        }
    }

    /// Begins a request for which the service has room, unless its range must wait.
    pub(crate) fn try_begin(&mut self, range: Range, now: Instant) -> Option<Ticket> {
        let limit = self.gauge.limit();
        let account = self.account(range, now);
        (account.waiting.is_empty() && account.is_within(limit)).then(|| self.begin(range))
    }

    /// The request is no longer at work: its response has begun, or it has been given up.
    pub(crate) fn finish(&mut self, ticket: Ticket, is_answered: bool, now: Instant) {
        let account = (self.accounts.get_mut(&ticket.range)).expect("it has an open request");
        let answer = (account.is_heavy && is_answered).then(|| Answer {
            heavy: (self.heavy_at_work.saturating_sub(self.stalled)).max(account.at_work),
            light: self.at_work - self.heavy_at_work,
            demand: account.counted() + account.waiting.len(),
            is_new: ticket.period >= self.trial_period,
        });
        if let Some(recent) = (account.recent).get_mut((self.period - ticket.period) as usize) {
            *recent -= 1;
        }
        account.at_work -= 1;
        self.at_work -= 1;
        self.heavy_at_work -= usize::from(account.is_heavy);

        let Some(answer) = answer else { return };
        account.answered_in = self.period;
        let was_on_trial = self.gauge.is_on_trial();
        self.gauge.count(now, &answer, self.waiting > 0);
        if self.gauge.is_on_trial() && !was_on_trial {
            // So the next request goes in behind the rest, and its answer shows that they are gone.
            self.turn_period(now);
            self.turn_period(now);
            self.trial_period = self.period;
            self.excused_until = now + MAX_WAIT;
        }
    }

    /// The last of a request, after [`Fairness::finish`].
    pub(crate) fn close(&mut self, ticket: Ticket) {
        let account = (self.accounts.get_mut(&ticket.range)).expect("it has an open request");
        account.open -= 1;
        self.forget_if_crowded(ticket.range);
    }

    /// How many of a range's requests are open or waiting.
    pub(crate) fn held_by(&self, range: Range) -> usize {
        self.accounts.get(&range).map_or(0, Account::held)
    }

    /// Whether each of the range's requests must be seen to end, so that it gets no lease.
    pub(crate) fn watches(&self, range: Range) -> bool {
        self.gauge.is_watching() && self.accounts.get(&range).is_some_and(|it| it.is_heavy)
    }

    /// Whether the service has been found to be saturated by heavy ranges.
    pub(crate) fn is_saturated(&self) -> bool {
        self.gauge.limit().is_some() && !self.gauge.is_on_trial()
    }

    /// How soon [`Fairness::tick`] is due, if at all.
    pub(crate) fn next_tick(&self) -> Option<Duration> {
        match self.waiting > 0 || self.gauge.limit().is_some() {
            true => Some(Duration::from_millis(20)),
            false => (self.is_contended() || self.gauge.is_watching())
                .then_some(Duration::from_millis(100)),
        }
    }

    /// True if it has begun to watch a range, whose leases must then be ended.
    pub(crate) fn tick(&mut self, now: Instant) -> bool {
        self.keep_time(now);
        let was_watching = self.gauge.is_watching();
        self.gauge.tick(now, self.is_contended(), self.waiting > 0);
        if self.gauge.is_on_trial() {
            self.excused_until = now + MAX_WAIT;
        }
        let watches_more = std::mem::take(&mut self.watches_more);
        self.gauge.is_watching() && (watches_more || !was_watching)
    }

    /// A range that is alone harms nobody, so it is neither watched nor held back.
    fn is_contended(&self) -> bool {
        self.is_gauged && self.heavy_ranges > 0 && self.accounts.len() > 1
    }

    fn account(&mut self, range: Range, now: Instant) -> &mut Account<T> {
        self.keep_time(now);
        self.turns += 1;
        let new = || Account::new(Turn::Arrived(self.turns));
        let account = self.accounts.entry(range).or_insert_with(new);
        account.used_in = self.period;
        if account.asks_much() {
            account.heavy_in = self.period;
            if !std::mem::replace(&mut account.is_heavy, true) {
                self.heavy_ranges += 1;
                self.heavy_at_work += account.at_work;
                self.watches_more = true;
            }
        }
        account
    }

    /// The range must not be in the line, since its turn changes.
    fn begin(&mut self, range: Range) -> Ticket {
        let account = self.accounts.get_mut(&range).expect("it has arrived");
        self.turns += 1;
        account.turn = Turn::Served(self.turns);
        account.open += 1;
        account.at_work += 1;
        account.recent[0] += 1;
        self.at_work += 1;
        self.heavy_at_work += usize::from(account.is_heavy);
        let period = self.period;
        Ticket { range, period }
    }

    fn forget_if_crowded(&mut self, range: Range) {
        let has_left = |account: &Account<T>| account.held() == 0 && !account.is_heavy;
        if self.accounts.len() > MAX_REMEMBERED && has_left(&self.accounts[&range]) {
            self.accounts.remove(&range);
        }
    }

    fn keep_time(&mut self, now: Instant) {
        if now >= self.period_began + PERIOD {
            self.turn_period(now);
        }
    }

    fn turn_period(&mut self, now: Instant) {
        let passed = (now - self.period_began).div_duration_f64(PERIOD).max(1.0) as u64;
        self.period += passed;
        self.period_began = now;
        let is_crowded = self.accounts.len() > MAX_REMEMBERED;
        self.stalled = 0;
        self.accounts.retain(|_, account| {
            account.recent = [0, if passed == 1 { account.recent[0] } else { 0 }];
            if account.asks_much() {
                account.heavy_in = self.period;
            } else if account.is_heavy && self.period > account.heavy_in + 1 {
                account.is_heavy = false;
                self.heavy_ranges -= 1;
                self.heavy_at_work -= account.at_work;
            }
            if account.is_heavy && self.period > account.answered_in + STALL {
                self.stalled += account.at_work;
            }
            if account.waiting.is_empty() {
                account.waiting.shrink_to_fit();
            }
            if account.held() > 0 || account.is_heavy {
                account.used_in = self.period;
                return true;
            }
            !is_crowded && self.period <= account.used_in + MEMORY
        });
    }
}
