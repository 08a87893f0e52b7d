//! The requests that wait: the range that was served least recently goes first, and the range that
//! has the most waiting is shed first.

use std::time::{Duration, Instant};

use super::{Account, Fairness, Ticket};
use crate::range::Range;

/// How long a request waits for a service that is starting, busy or not reading.
pub(crate) const MAX_WAIT: Duration = Duration::from_secs(5);

/// A heavy range whose oldest request has waited this long is told at once that there is no room.
const BACKLOG: Duration = Duration::from_secs(2);

/// How many more may wait because of a trial. But for it they would be at work, and cost as much.
const MAX_EXCUSED: usize = 16 * 1024;

impl<T> Fairness<T> {
    pub(crate) fn waiting(&self) -> usize {
        self.waiting
    }

    pub(crate) fn wait(&mut self, range: Range, request: T, now: Instant) {
        let account = self.account(range, now);
        account.waiting.push_back((now, request));
        let turn = account.turn;
        self.line.insert(turn, range);
        self.waiting += 1;
    }

    /// Begins the request whose turn it is. Call it only if the service has room.
    pub(crate) fn next(&mut self) -> Option<(Ticket, T)> {
        let limit = self.gauge.limit();
        let mut line = self.line.iter();
        let (&turn, &range) = line.find(|(_, range)| self.accounts[range].is_within(limit))?;
        self.line.remove(&turn);
        let ticket = self.begin(range);
        let account = self.accounts.get_mut(&range)?;
        let (_, request) = account.waiting.pop_front()?;
        self.waiting -= 1;
        if !account.waiting.is_empty() {
            self.line.insert(account.turn, range);
        }
        Some((ticket, request))
    }

    pub(crate) fn exceeds(&self, queue: usize, now: Instant) -> bool {
        let is_excused = now < self.excused_until;
        self.waiting > queue.saturating_add(if is_excused { MAX_EXCUSED } else { 0 })
    }

    /// Whether another request of this range would most likely wait in vain.
    pub(crate) fn is_backlogged(&self, range: Range, now: Instant) -> bool {
        let is_behind = |it: &Account<T>| it.has_waited_since(|since| now >= since + BACKLOG);
        (self.accounts.get(&range)).is_some_and(|it| it.is_heavy && is_behind(it))
    }

    /// Takes the newest request of the range that has the most waiting.
    pub(crate) fn shed(&mut self) -> Option<T> {
        let range = *self.line.values().max_by_key(|range| {
            let waiting = &self.accounts[range].waiting;
            (waiting.len(), waiting.back().map(|(since, _)| *since))
        })?;
        self.withdraw(range, |account| account.waiting.pop_back())
    }

    /// Takes the requests that have waited too long.
    pub(crate) fn take_late(&mut self, now: Instant) -> Vec<T> {
        let is_excused = now < self.excused_until;
        self.take_while(|account| {
            !(is_excused && account.is_heavy)
                && account.has_waited_since(|since| now >= since + MAX_WAIT)
        })
    }

    pub(crate) fn take_all(&mut self) -> Vec<T> {
        self.take_while(|_| true)
    }

    fn take_while(&mut self, is_wanted: impl Fn(&Account<T>) -> bool) -> Vec<T> {
        let oldest = |it: &mut Account<T>| is_wanted(it).then(|| it.waiting.pop_front())?;
        let mut taken = Vec::new();
        for range in self.line.values().copied().collect::<Vec<_>>() {
            taken.extend(std::iter::from_fn(|| self.withdraw(range, oldest)));
        }
        taken
    }

    fn withdraw(
        &mut self,
        range: Range,
        take: impl FnOnce(&mut Account<T>) -> Option<(Instant, T)>,
    ) -> Option<T> {
        let account = self.accounts.get_mut(&range)?;
        let (_, request) = take(account)?;
        self.waiting -= 1;
        if account.waiting.is_empty() {
            self.line.remove(&account.turn);
            self.forget_if_crowded(range);
        }
        Some(request)
    }
}
