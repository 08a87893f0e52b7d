//! How many log lines a service may cause.

use std::time::{Duration, Instant};

/// Enough to show what is wrong, and too few to crowd out the lines about other services.
pub(crate) const LINES: u32 = 20;
const PERIOD: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Allowance {
    period_ends: Option<Instant>,
    used: u32,
    skipped: u64,
}

impl Allowance {
    /// If a line may be logged now, how many were skipped before it.
    pub(crate) fn take(&mut self, now: Instant) -> Option<u64> {
        if self.period_ends.is_none_or(|end| now >= end) {
            (self.period_ends, self.used) = (Some(now + PERIOD), 0);
        }
        if self.used == LINES {
            self.skipped += 1;
            return None;
        }
        self.used += 1;
        Some(std::mem::take(&mut self.skipped))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_past_the_allowance_are_counted_in_the_next_period() {
        let (mut allowance, now) = (Allowance::default(), Instant::now());
        let logged = (0..LINES + 7).filter_map(|_| allowance.take(now)).count();
        assert_eq!(logged, LINES as usize);
        assert_eq!(allowance.take(now + PERIOD), Some(7));
        assert_eq!(allowance.take(now + PERIOD), Some(0));
    }
}
