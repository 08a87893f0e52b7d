//! The requests that wait. Of the highest priority, the range that was served least recently goes
//! first. Of the lowest, the range that has the most waiting is shed first.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use casemate_wire::class::MAX_CLASSES;

use super::account::{Turn, Waiter};
use super::{Account, Fairness, Party, Ticket};

/// How long a request waits for a service that is starting, busy or not reading.
pub(crate) const MAX_WAIT: Duration = Duration::from_secs(5);

/// A heavy range whose oldest request has waited this long is told at once that there is no room.
const BACKLOG: Duration = Duration::from_secs(2);

/// Indexes of the accounts that have requests waiting.
#[derive(Default)]
pub(super) struct Line {
    /// For each class, without those that are at their limit.
    pub by_turn: [BTreeMap<(Reverse<i16>, Turn), Party>; MAX_CLASSES],
    /// By priority, by how many wait, and then by when the last came.
    pub by_length: BTreeSet<(Reverse<i16>, usize, Instant, Party)>,
    waiting: usize,
}

impl Line {
    /// Every change to an account goes through this.
    pub(super) fn follow<T, R>(
        &mut self,
        party: Party,
        account: &mut Account<T>,
        change: impl FnOnce(&mut Account<T>) -> R,
    ) -> R {
        let (priority, by_turn) = (
            Reverse(party.priority),
            &mut self.by_turn[usize::from(party.class)],
        );
        if let Some(last) = account.waiting.back() {
            by_turn.remove(&(priority, account.turn));
            (self.by_length).remove(&(priority, account.waiting.len(), last.since, party));
            self.waiting -= account.waiting.len();
        }
        let changed = change(account);
        if let Some(last) = account.waiting.back() {
            if account.is_within_limit() {
                by_turn.insert((priority, account.turn), party);
            }
            (self.by_length).insert((priority, account.waiting.len(), last.since, party));
            self.waiting += account.waiting.len();
        }
        changed
    }
}

impl<T> Fairness<T> {
    pub(crate) fn waiting(&self) -> usize {
        self.line.waiting
    }

    /// It goes before those of its own party that have a lower `rank`.
    pub(crate) fn wait(&mut self, party: Party, rank: i16, request: T, now: Instant) {
        let waiter = Waiter {
            since: now,
            rank,
            request,
        };
        self.arrive(party, now, |account, _| {
            let place = account.waiting.partition_point(|other| other.rank >= rank);
            account.waiting.insert(place, waiter);
        });
    }

    /// Begins the request whose turn it is, among the classes that `may_begin` one. Call it only if
    /// the service has room.
    pub(crate) fn next(
        &mut self,
        may_begin: impl Fn(u8) -> bool,
        now: Instant,
    ) -> Option<(Ticket, T)> {
        let firsts = self
            .line
            .by_turn
            .iter()
            .filter_map(BTreeMap::first_key_value);
        let (_, &party) = firsts.filter(|(_, party)| may_begin(party.class)).min()?;
        self.turns += 1;
        let turn = self.turns;
        self.change(party, |account| {
            let waiter = account.waiting.pop_front()?;
            Some((account.begin(party, turn, now), waiter.request))
        })
    }

    /// Whether another request of this range and rank would most likely wait in vain.
    pub(crate) fn is_backlogged(&self, party: Party, rank: i16, now: Instant) -> bool {
        let heavy = self.accounts.get(&party).filter(|it| it.is_heavy());
        let first = heavy.and_then(|account| account.waiting.front());
        first.is_some_and(|first| first.rank >= rank && now >= first.since + BACKLOG)
    }

    /// Of the lowest priority, takes the last request of the range that has the most waiting.
    pub(crate) fn shed(&mut self) -> Option<T> {
        let &(.., party) = self.line.by_length.last()?;
        let waiter = self.change(party, |account| account.waiting.pop_back())?;
        Some(waiter.request)
    }

    /// Takes the requests that have waited too long, or that nobody waits for any more.
    pub(crate) fn take_vain(&mut self, now: Instant, is_gone: impl Fn(&T) -> bool) -> Vec<T> {
        self.take(|waiter| now >= waiter.since + MAX_WAIT || is_gone(&waiter.request))
    }

    pub(crate) fn take_all(&mut self) -> Vec<T> {
        self.take(|_| true)
    }

    /// Oldest first.
    fn take(&mut self, is_wanted: impl Fn(&Waiter<T>) -> bool) -> Vec<T> {
        let parties = self.line.by_length.iter().map(|&(.., party)| party);
        let has_any = |party: &Party| self.accounts[party].waiting.iter().any(&is_wanted);
        let mut taken = Vec::new();
        for party in parties.filter(has_any).collect::<Vec<_>>() {
            self.change(party, |account| {
                let (wanted, rest): (VecDeque<_>, _) =
                    account.waiting.drain(..).partition(&is_wanted);
                account.waiting = rest;
                taken.extend(wanted);
            });
        }
        taken.sort_by_key(|waiter| waiter.since);
        taken.into_iter().map(|waiter| waiter.request).collect()
    }
}
