//! How long to wait before starting a member again.

use std::time::Duration;

/// The wait after the second early exit in a row. It doubles with each one after that.
const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(30);
/// A process that lasts this long makes up for those before it.
const STABLE: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub(crate) struct RestartPolicy {
    next_delay: Duration,
}

impl RestartPolicy {
    pub(crate) fn on_exit(&mut self, lifetime: Duration) -> Duration {
        let delay = if lifetime < STABLE {
            self.next_delay
        } else {
            Duration::ZERO
        };
        self.next_delay = (2 * delay).clamp(FIRST_DELAY, LONGEST_DELAY);
        delay
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_grow_to_a_bound_until_a_process_lasts() {
        let mut policy = RestartPolicy::default();
        let delays: Vec<_> = (0..100).map(|_| policy.on_exit(Duration::ZERO)).collect();
        assert_eq!(delays[..3], [Duration::ZERO, FIRST_DELAY, 2 * FIRST_DELAY]);
        assert_eq!(delays[99], LONGEST_DELAY);
        assert_eq!(policy.on_exit(STABLE), Duration::ZERO);
        assert_eq!(policy.on_exit(Duration::ZERO), FIRST_DELAY);
    }
}
