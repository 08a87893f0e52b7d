//! The least rate at which a client must move a body.

use std::num::NonZeroU32;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MinRate {
    pub bytes_per_second: NonZeroU32,
    /// How long a client may be waited for before it has moved anything.
    pub grace: Duration,
}

impl MinRate {
    /// How long in all a client that has moved so many bytes may have been waited for.
    pub fn allowance(self, bytes: u64) -> Duration {
        let earned = Duration::from_secs(bytes) / self.bytes_per_second.get();
        self.grace.saturating_add(earned)
    }
}
