//! Keeps what clients can cause again and again from filling the log.

use std::cell::Cell;

use tokio::time::{Duration, Instant};

const BETWEEN_LINES: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Throttle(Cell<Option<Instant>>);

impl Throttle {
    /// Whether to write the line this time.
    pub(crate) fn is_due(&self) -> bool {
        let is_due = (self.0.get()).is_none_or(|last| last.elapsed() >= BETWEEN_LINES);
        if is_due {
            self.0.set(Some(Instant::now()));
        }
        is_due
    }
}
