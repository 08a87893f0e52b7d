//! How soon a process may start in place of one that ended without failing. Such an end brings no
//! back-off, and a compromised service can bring it about at will, so these bound what that costs.

use std::time::{Duration, Instant};

/// After the start of a process for one request, no other such starts for this long, in the whole
/// site. So the launcher hears its children between any two, and makes under 1,000 a second.
const BETWEEN_ISOLATED: Duration = Duration::from_millis(1);

/// A process that replaces an overspent one starts at least this long after its member's last.
const BETWEEN_OVERSPENT: Duration = Duration::from_millis(25);

/// Of one edition.
#[derive(Default)]
pub(crate) struct Pace {
    pub last_start: Option<Instant>,
    /// How many that were stopped for their budget have yet to be replaced.
    overspent: usize,
}

impl Pace {
    pub(crate) fn note_overspent(&mut self) {
        self.overspent += 1;
    }

    pub(crate) fn note_start(&mut self, now: Instant) {
        self.last_start = Some(now);
        self.overspent = self.overspent.saturating_sub(1);
    }

    /// `last_isolated` is the site's latest start of a process for one request, if this is for one.
    pub(crate) fn earliest(&self, last_isolated: Option<Instant>) -> Option<Instant> {
        let own = self.last_start.filter(|_| self.overspent > 0);
        let own = own.map(|last| last + BETWEEN_OVERSPENT);
        own.max(last_isolated.map(|last| last + BETWEEN_ISOLATED))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many start in a second, if `workers` each exit as overspent the moment that they start.
    fn starts_in_a_second(workers: usize) -> usize {
        let (mut pace, began) = (Pace::default(), Instant::now());
        pace.note_start(began);
        (0..workers).for_each(|_| pace.note_overspent());
        let start = || {
            let now = pace.earliest(None).unwrap_or(began);
            pace.note_start(now);
            pace.note_overspent();
            now
        };
        let starts = std::iter::repeat_with(start).take(1000);
        (starts.take_while(|&now| now <= began + Duration::from_secs(1))).count()
    }

    #[test]
    fn overspent_exits_cost_a_bounded_number_of_starts_whatever_the_workers() {
        assert_eq!([1, 8, 512].map(starts_in_a_second), [40; 3]);
    }

    #[test]
    fn one_that_had_lasted_is_replaced_at_once_and_other_starts_are_not_held() {
        let (mut pace, began) = (Pace::default(), Instant::now());
        pace.note_start(began);
        assert_eq!(pace.earliest(None), None);
        pace.note_overspent();
        let later = began + Duration::from_secs(1);
        assert!(pace.earliest(None).unwrap() < later);
        pace.note_start(later);
        assert_eq!(pace.earliest(None), None);
        assert_eq!(pace.earliest(Some(later)), Some(later + BETWEEN_ISOLATED));
    }
}
