//! When a job runs. The launcher knows nothing of cron or of time zones: it asks what comes next.

use std::sync::Arc;
use std::time::Duration;

#[derive(Clone)]
pub struct Schedule {
    /// These two are only shown to the operator.
    pub text: String,
    pub time_zone: String,
    /// How long a run may take before it is told to stop.
    pub timeout: Duration,
    /// The first of its times that is later than this one. Both are in seconds since 1970.
    pub next_after: Arc<dyn Fn(u64) -> Option<u64> + Send + Sync>,
}

/// Each reading of the config gives another, since the zone's rules may have changed.
impl PartialEq for Schedule {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.next_after, &other.next_after)
    }
}
