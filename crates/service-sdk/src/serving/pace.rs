//! Holds a request's body to the listener's `min_rate`.

use std::time::Duration;

use casemate_wire::MinRate;
use tokio::time::Instant;

use super::Sight;

/// Only the time in which the client is waited for counts, so a slow handler costs it nothing.
pub(super) struct Pace {
    rate: MinRate,
    waited: Duration,
    waiting_since: Option<Instant>,
}

impl Pace {
    pub(super) fn new(rate: MinRate) -> Self {
        Self {
            rate,
            waited: Duration::ZERO,
            waiting_since: None,
        }
    }

    /// It must be shown every change.
    pub(super) fn is_too_slow(&mut self, now: Instant, sight: Sight) -> bool {
        let since = std::mem::replace(&mut self.waiting_since, sight.is_awaiting.then_some(now));
        self.waited += since.map_or(Duration::ZERO, |since| now - since);
        sight.is_awaiting && self.waited > self.rate.allowance(sight.received)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The second in which a body is refused, from its bytes and whether it is awaited in each.
    fn refused(body: impl Fn(u64) -> (u64, bool)) -> Option<u64> {
        let start = Instant::now();
        let mut pace = Pace::new(MinRate {
            bytes_per_second: 100.try_into().unwrap(),
            grace: Duration::from_secs(20),
        });
        (0..1000).find(|&second| {
            let (received, is_awaiting) = body(second);
            let sight = Sight {
                received,
                is_receiving: true,
                is_awaiting,
                last_taken: None,
                has_responded: false,
            };
            pace.is_too_slow(start + Duration::from_secs(second), sight)
        })
    }

    #[test]
    fn a_client_has_its_grace_and_what_its_bytes_have_earned() {
        assert_eq!(refused(|_| (0, true)), Some(21));
        assert_eq!(refused(|_| (1000, true)), Some(31));
        assert_eq!(refused(|second| (50 * second, true)), Some(41));
        assert_eq!(refused(|second| (100 * second, true)), None);
    }

    #[test]
    fn only_time_in_which_it_is_awaited_counts() {
        assert_eq!(refused(|_| (0, false)), None);
        assert_eq!(refused(|second| (0, second >= 500)), Some(521));
        assert_eq!(refused(|second| (0, second % 10 == 0)), Some(210));
    }
}
