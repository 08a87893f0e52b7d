//! When a certificate may next be ordered. It is given the time.
//!
//! The waits keep within Let's Encrypt's limits: five failed validations of a name in an hour, and
//! five certificates for the same names, after which it allows one in 34 hours.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;
/// After each order that led to no certificate. The last is repeated.
const WAITS: [u64; 7] = [
    10,
    2 * MINUTE,
    15 * MINUTE,
    45 * MINUTE,
    2 * HOUR,
    4 * HOUR,
    6 * HOUR,
];
/// After this many certificates that may have been issued and were not kept, each further one
/// is followed by a longer wait.
const MAX_WASTED: u32 = 3;
const AFTER_WASTE: u64 = 36 * HOUR;
/// The longest that a server's `Retry-After` is obeyed for.
const MAX_HOLD: u64 = 48 * HOUR;
/// Orders that are this old count against no limit.
const MEMORY: u64 = 7 * 24 * HOUR;
/// The longest wait after a try that placed no order.
const MAX_PAUSE: u64 = 10 * MINUTE;

/// What has been tried since the last certificate. It is stored before each step that it counts,
/// so a crash counts as a failure. Times are in seconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Attempts {
    orders: u32,
    /// Orders that got as far as the signing request, and were not refused.
    issued: u32,
    /// Whether the latest order is one of those.
    was_issued: bool,
    latest: u64,
    /// The server asked for nothing before this.
    hold: u64,
}

impl Attempts {
    pub(crate) fn next(&self, now: SystemTime) -> SystemTime {
        let now = seconds(now);
        let wait = match self.orders as usize {
            // A clock that has been put back must not stop renewals until it catches up.
            _ if self.latest > now + HOUR => 0,
            0 => 0,
            _ if self.was_issued && self.issued >= MAX_WASTED => AFTER_WASTE,
            orders => WAITS[orders.min(WAITS.len()) - 1],
        };
        let rested = if wait == 0 { 0 } else { self.latest + wait };
        let held = if self.hold > now + MAX_HOLD + HOUR {
            0
        } else {
            self.hold
        };
        SystemTime::UNIX_EPOCH + Duration::from_secs(rested.max(held))
    }

    pub(crate) fn order(&mut self, now: SystemTime) {
        if seconds(now).saturating_sub(self.latest) > MEMORY {
            *self = Self::default();
        }
        self.orders = self.orders.saturating_add(1);
        self.latest = seconds(now);
        self.was_issued = false;
    }

    pub(crate) fn issue(&mut self) {
        self.issued = self.issued.saturating_add(1);
        self.was_issued = true;
    }

    pub(crate) fn hold_for(&mut self, wait: Duration, now: SystemTime) {
        self.hold = seconds(now) + wait.as_secs().min(MAX_HOLD);
    }
}

/// The wait after this many tries in a row that placed no order, as when the server is down.
pub(crate) fn pause(misses: u32) -> Duration {
    Duration::from_secs(MAX_PAUSE.min(1 << misses.saturating_sub(1).min(16)))
}

fn seconds(time: SystemTime) -> u64 {
    (time.duration_since(SystemTime::UNIX_EPOCH)).map_or(0, |since| since.as_secs())
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: u64 = 1_800_000_000;

    fn at(seconds: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
    }

    /// A month of orders that all fail, each as early as is allowed or a little later.
    fn month(seed: u64, is_issued: impl Fn(&mut fastrand::Rng) -> bool) -> Vec<(u64, bool)> {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut attempts, mut now, mut orders) = (Attempts::default(), START, Vec::new());
        while now < START + 30 * 24 * HOUR {
            now = now.max(seconds(attempts.next(at(now)))) + random.u64(0..=seed);
            attempts.order(at(now));
            let is_issued = is_issued(&mut random);
            if is_issued {
                attempts.issue();
            }
            orders.push((now, is_issued));
        }
        orders
    }

    #[test]
    fn failures_stay_under_five_an_hour_and_never_stop() {
        for seed in 0..100 {
            let orders = month(seed, |_| false);
            assert!(orders.windows(5).all(|it| it[4].0 - it[0].0 > HOUR));
            assert!(orders.windows(2).all(|it| it[1].0 - it[0].0 < 7 * HOUR));
        }
    }

    #[test]
    fn certificates_that_are_lost_never_use_up_the_allowance() {
        for seed in 0..100 {
            let orders = month(seed, |random| seed == 0 || random.bool());
            let (mut allowance, mut before) = (5.0, START);
            for (time, _) in orders.into_iter().filter(|(_, is_issued)| *is_issued) {
                let regained = (time - before) as f64 / (34 * HOUR) as f64;
                (allowance, before) = ((allowance + regained).min(5.0) - 1.0, time);
                assert!(allowance >= 1.0, "seed {seed}");
            }
        }
    }

    #[test]
    fn the_longest_wait_follows_only_a_lost_certificate() {
        let mut attempts = Attempts::default();
        for _ in 0..MAX_WASTED {
            attempts.order(at(START));
            attempts.issue();
        }
        assert_eq!(attempts.next(at(START)), at(START + AFTER_WASTE));
        attempts.order(at(START));
        assert_eq!(attempts.next(at(START)), at(START + WAITS[3]));
    }

    #[test]
    fn a_server_is_obeyed_within_reason() {
        let mut attempts = Attempts::default();
        attempts.hold_for(Duration::from_secs(HOUR), at(START));
        assert_eq!(attempts.next(at(START)), at(START + HOUR));
        attempts.hold_for(Duration::MAX, at(START));
        assert_eq!(attempts.next(at(START)), at(START + MAX_HOLD));
    }

    #[test]
    fn a_clock_that_was_far_ahead_delays_nothing() {
        let mut attempts = Attempts::default();
        attempts.order(at(2 * START));
        attempts.hold_for(Duration::from_secs(HOUR), at(2 * START));
        assert!(attempts.next(at(START)) <= at(START));
    }

    #[test]
    fn old_failures_are_forgotten() {
        let mut attempts = Attempts::default();
        (0..9).for_each(|_| attempts.order(at(START)));
        let later = START + MEMORY + 1;
        attempts.order(at(later));
        assert_eq!(attempts.next(at(later)), at(later + WAITS[0]));
    }

    #[test]
    fn pauses_double_up_to_a_limit() {
        let pauses = [1, 2, 3, 11, u32::MAX].map(|misses| pause(misses).as_secs());
        assert_eq!(pauses, [1, 2, 4, MAX_PAUSE, MAX_PAUSE]);
    }
}
