//! What to do about a member whose process has died.

use std::time::Duration;

/// The wait after the second early exit in a row. It doubles with each one after that.
const FIRST_DELAY: Duration = Duration::from_millis(100);
/// A daemon is never given up on, since the site is of no use without it. Nor is a static service,
/// whose directory comes and goes with each build. acmed is, so as not to pester its server.
pub(crate) const LONGEST_DELAY: Duration = Duration::from_secs(1);
/// A process that lasts this long makes up for those before it.
const STABLE: Duration = Duration::from_secs(10);
/// This many early exits in a row, for each worker, mark a service broken.
const EXITS_TO_BREAK: usize = 5;
/// How often a broken service is tried.
pub(crate) const RETRY_BROKEN: Duration = Duration::from_secs(30);

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    RestartAfter(Duration),
    Broken,
}

#[derive(Debug, Default)]
pub(crate) struct RestartPolicy {
    exits: usize,
}

impl RestartPolicy {
    pub(crate) fn on_exit(
        &mut self,
        lifetime: Duration,
        workers: usize,
        may_break: bool,
    ) -> Verdict {
        self.exits = if lifetime < STABLE { self.exits + 1 } else { 1 };
        match self.exits.div_ceil(workers) {
            1 => Verdict::RestartAfter(Duration::ZERO),
            EXITS_TO_BREAK.. if may_break => Verdict::Broken,
            round => {
                Verdict::RestartAfter(LONGEST_DELAY.min(FIRST_DELAY * (1 << (round - 2).min(8))))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn crashes(
        policy: &mut RestartPolicy,
        count: usize,
        workers: usize,
        may_break: bool,
    ) -> Vec<Verdict> {
        (0..count)
            .map(|_| policy.on_exit(Duration::ZERO, workers, may_break))
            .collect()
    }

    #[test]
    fn a_service_that_keeps_crashing_is_broken_until_a_process_lasts() {
        let mut policy = RestartPolicy::default();
        let verdicts = crashes(&mut policy, 6, 1, true);
        let delays = [0, 100, 200, 400].map(|ms| Verdict::RestartAfter(Duration::from_millis(ms)));
        assert_eq!(verdicts[..4], delays);
        assert_eq!(verdicts[4..], [Verdict::Broken, Verdict::Broken]);
        assert_eq!(policy.on_exit(STABLE, 1, true), delays[0]);
    }

    #[test]
    fn workers_that_die_together_count_once() {
        let verdicts = crashes(&mut RestartPolicy::default(), 8, 8, true);
        assert_eq!(verdicts[7], Verdict::RestartAfter(Duration::ZERO));
    }

    #[test]
    fn a_daemon_is_never_given_up_on() {
        let verdicts = crashes(&mut RestartPolicy::default(), 100, 1, false);
        assert_eq!(verdicts[99], Verdict::RestartAfter(LONGEST_DELAY));
    }
}
