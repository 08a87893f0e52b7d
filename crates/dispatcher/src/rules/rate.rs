//! Counts each address's requests against one limit. It is given the time.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Duration;

use crate::RateLimit;
use crate::range::Host;

/// The most addresses that one limit remembers.
pub(super) const MAX_ADDRESSES: usize = 100_000;

/// Each request puts its address in debt for its share of the period, and time pays that off.
pub(super) struct Limiter {
    pub limit: RateLimit,
    /// When each will be out of debt.
    debts: HashMap<Host, Duration>,
}

impl Limiter {
    pub(super) fn new(limit: RateLimit) -> Self {
        let debts = HashMap::new();
        Self { limit, debts }
    }

    fn price(&self) -> Duration {
        self.limit.period / self.limit.requests.get()
    }

    /// How long until the address may make a request. Zero if it may now.
    pub(super) fn wait(&self, address: IpAddr, now: Duration) -> Duration {
        let credit = self.price() * (self.limit.requests.get() - 1);
        let clear_at = self.debts.get(&address.into());
        clear_at.map_or(Duration::ZERO, |at| at.saturating_sub(now + credit))
    }

    pub(super) fn charge(&mut self, address: IpAddr, now: Duration) {
        if self.debts.len() >= MAX_ADDRESSES {
            self.forgive(now);
        }
        let price = self.price();
        let clear_at = self.debts.entry(address.into()).or_default();
        *clear_at = now.max(*clear_at) + price;
    }

    /// Forgets those that owe nothing, and at least the quarter that owes least. So newcomers are
    /// never locked out, and a flood of them frees nobody who owes more than they do.
    fn forgive(&mut self, now: Duration) {
        let mut debts: Vec<_> = self.debts.drain().collect();
        let (_, _, heavier) = debts.select_nth_unstable_by_key(MAX_ADDRESSES / 4, |&(_, at)| at);
        (self.debts).extend(heavier.iter().copied().filter(|&(_, at)| at > now));
    }

    #[cfg(test)]
    pub(super) fn addresses(&self) -> usize {
        self.debts.len()
    }
}
