//! A token bucket that may be overdrawn by one piece. It is given the time, from any fixed start.

use std::time::Duration;

/// How much unused time it keeps. So a timer that is late by no more than this costs nothing.
pub(super) const BURST: Duration = Duration::from_millis(250);

const BILLION: i128 = 1_000_000_000;

#[derive(Clone, Copy, Debug)]
pub(super) struct Bucket {
    /// In bytes a second.
    pub rate: u64,
    /// In billionths of a byte, so that nothing is ever rounded.
    balance: i128,
    as_of: Duration,
}

impl Bucket {
    /// It is full, unless it takes the place of one that is not.
    pub(super) fn new(rate: u64, before: Option<Self>, now: Duration) -> Self {
        Self {
            rate,
            balance: before.map_or(earned(rate, BURST), |before| before.balance(now)),
            as_of: now,
        }
    }

    pub(super) fn is_open(&self, now: Duration) -> bool {
        self.balance(now) >= 0
    }

    /// The first time at which it is open.
    pub(super) fn opens_at(&self) -> Duration {
        let debt = self.balance.min(0).unsigned_abs();
        self.as_of + Duration::from_nanos(debt.div_ceil(self.rate.into()) as u64)
    }

    pub(super) fn charge(&mut self, bytes: usize, now: Duration) {
        self.balance = self.balance(now) - bytes as i128 * BILLION;
        self.as_of = now;
    }

    fn balance(&self, now: Duration) -> i128 {
        let since = earned(self.rate, now.saturating_sub(self.as_of));
        (self.balance + since).min(earned(self.rate, BURST))
    }
}

fn earned(rate: u64, time: Duration) -> i128 {
    i128::from(rate) * time.as_nanos() as i128
}
