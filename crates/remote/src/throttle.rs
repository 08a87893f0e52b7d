//! Keeps a trouble that repeats from filling the log.

use std::cell::Cell;
use std::fmt::Display;
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_secs(30);

/// One line in each period. Each kind of trouble has its own, so that one cannot hide another.
#[derive(Default)]
pub(crate) struct Throttle {
    quiet_until: Cell<Option<Instant>>,
    skipped: Cell<u64>,
}

impl Throttle {
    /// Tells whether the line was logged.
    pub(crate) fn warn(&self, line: impl Display) -> bool {
        match self.take(Instant::now()) {
            None => return false,
            Some(0) => tracing::warn!("{line}"),
            Some(skipped) => tracing::warn!("{line}\nnote: {skipped} like this were not logged"),
        }
        true
    }

    /// If a line may be logged now, how many were skipped before it.
    fn take(&self, now: Instant) -> Option<u64> {
        if self.quiet_until.get().is_some_and(|end| now < end) {
            self.skipped.update(|skipped| skipped + 1);
            return None;
        }
        self.quiet_until.set(Some(now + PERIOD));
        Some(self.skipped.take())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skipped_lines_are_counted_in_the_next_period() {
        let (throttle, now) = (Throttle::default(), Instant::now());
        assert_eq!((0..8).filter_map(|_| throttle.take(now)).count(), 1);
        assert_eq!(throttle.take(now + PERIOD), Some(7));
    }
}
