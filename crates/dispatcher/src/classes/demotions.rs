//! The clients that are demoted, and until when.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Instant;

use crate::range::Host;

/// The most clients that are remembered.
pub(super) const MAX_DEMOTED: usize = 100_000;

#[derive(Default)]
pub(super) struct Demotions {
    ends: HashMap<Host, Instant>,
    /// The latest of them.
    last_end: Option<Instant>,
}

impl Demotions {
    pub(super) fn has(&mut self, address: IpAddr, now: impl FnOnce() -> Instant) -> bool {
        let Some(last_end) = self.last_end else {
            return false;
        };
        let now = now();
        if now >= last_end {
            *self = Self::default();
        }
        self.ends.get(&address.into()).is_some_and(|&end| now < end)
    }

    /// It never shortens a demotion. True if the client was not demoted already.
    pub(super) fn add(&mut self, address: IpAddr, now: Instant, end: Instant) -> bool {
        if self.ends.len() >= MAX_DEMOTED {
            self.pardon(now);
        }
        self.last_end = self.last_end.max(Some(end));
        let own = self.ends.entry(address.into()).or_insert(now);
        let is_new = *own <= now;
        *own = end.max(*own);
        is_new
    }

    /// Forgets those that have ended, and at least the quarter that would end soonest. So a full
    /// table spares no new offender.
    fn pardon(&mut self, now: Instant) {
        let mut ends: Vec<_> = self.ends.drain().collect();
        let (_, _, later) = ends.select_nth_unstable_by_key(MAX_DEMOTED / 4, |&(_, end)| end);
        (self.ends).extend(later.iter().copied().filter(|&(_, end)| end > now));
    }

    #[cfg(test)]
    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }
}
