//! When a job runs. The launcher knows nothing of cron or of time zones: it asks what comes next.

use std::sync::Arc;
use std::time::Duration;

#[derive(Clone)]
pub struct Schedule {
    /// For the operator. Two schedules with the same text and zone have the same times.
    pub text: String,
    pub time_zone: String,
    /// How long a run may take before it is told to stop.
    pub timeout: Duration,
    /// The first of its times that is later than this one. Both are in seconds since 1970.
    pub next_after: Arc<dyn Fn(u64) -> Option<u64> + Send + Sync>,
}

impl Schedule {
    pub(crate) fn times(&self) -> (&str, &str) {
        (&self.text, &self.time_zone)
    }
}
