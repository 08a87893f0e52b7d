//! The requests that wait: the range that was served least recently goes first, and the range that
//! has the most waiting is shed first.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use super::account::Turn;
use super::{Account, Fairness, Ticket};
use crate::range::Range;

/// How long a request waits for a service that is starting, busy or not reading.
pub(crate) const MAX_WAIT: Duration = Duration::from_secs(5);

/// A heavy range whose oldest request has waited this long is told at once that there is no room.
const BACKLOG: Duration = Duration::from_secs(2);

/// Indexes of the accounts that have requests waiting.
#[derive(Default)]
pub(super) struct Line {
    /// Without those that are at their limit.
    pub by_turn: BTreeMap<Turn, Range>,
    /// By how many wait, and then by when the newest came.
    pub by_length: BTreeSet<(usize, Instant, Range)>,
    waiting: usize,
}

impl Line {
    /// Every change to an account goes through this.
    pub(super) fn follow<T, R>(
        &mut self,
        range: Range,
        account: &mut Account<T>,
        change: impl FnOnce(&mut Account<T>) -> R,
    ) -> R {
        if let Some(&(newest, _)) = account.waiting.back() {
            self.by_turn.remove(&account.turn);
            (self.by_length).remove(&(account.waiting.len(), newest, range));
            self.waiting -= account.waiting.len();
        }
        let changed = change(account);
        if let Some(&(newest, _)) = account.waiting.back() {
            if account.is_within_limit() {
                self.by_turn.insert(account.turn, range);
            }
            (self.by_length).insert((account.waiting.len(), newest, range));
            self.waiting += account.waiting.len();
        }
        changed
    }
}

impl<T> Fairness<T> {
    pub(crate) fn waiting(&self) -> usize {
        self.line.waiting
    }

    pub(crate) fn wait(&mut self, range: Range, request: T, now: Instant) {
        self.arrive(range, now, |it, _| it.waiting.push_back((now, request)));
    }

    /// Begins the request whose turn it is. Call it only if the service has room.
    pub(crate) fn next(&mut self, now: Instant) -> Option<(Ticket, T)> {
        let range = *self.line.by_turn.values().next()?;
        self.turns += 1;
        let turn = self.turns;
        self.change(range, |account| {
            let (_, request) = account.waiting.pop_front()?;
            Some((account.begin(range, turn, now), request))
        })
    }

    /// Whether another request of this range would most likely wait in vain.
    pub(crate) fn is_backlogged(&self, range: Range, now: Instant) -> bool {
        let heavy = self.accounts.get(&range).filter(|it| it.is_heavy());
        let oldest = heavy.and_then(|account| account.waiting.front());
        oldest.is_some_and(|(since, _)| now >= *since + BACKLOG)
    }

    /// Takes the newest request of the range that has the most waiting.
    pub(crate) fn shed(&mut self) -> Option<T> {
        let &(.., range) = self.line.by_length.last()?;
        let (_, request) = self.change(range, |account| account.waiting.pop_back())?;
        Some(request)
    }

    /// Takes the requests that have waited too long, or that nobody waits for any more.
    pub(crate) fn take_vain(&mut self, now: Instant, is_gone: impl Fn(&T) -> bool) -> Vec<T> {
        self.take(|(since, request)| now >= *since + MAX_WAIT || is_gone(request))
    }

    pub(crate) fn take_all(&mut self) -> Vec<T> {
        self.take(|_| true)
    }

    /// Oldest first.
    fn take(&mut self, is_wanted: impl Fn(&(Instant, T)) -> bool) -> Vec<T> {
        let ranges = self.line.by_length.iter().map(|&(.., range)| range);
        let has_any = |range: &Range| self.accounts[range].waiting.iter().any(&is_wanted);
        let mut taken = Vec::new();
        for range in ranges.filter(has_any).collect::<Vec<_>>() {
            self.change(range, |account| {
                let (wanted, rest): (VecDeque<_>, _) =
                    account.waiting.drain(..).partition(&is_wanted);
                account.waiting = rest;
                taken.extend(wanted);
            });
        }
        taken.sort_by_key(|(since, _)| *since);
        taken.into_iter().map(|(_, request)| request).collect()
    }
}
