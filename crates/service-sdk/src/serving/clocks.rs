//! When a slow request has passed a limit.

use std::time::Duration;

use casemate_wire::control::RequestLimits;
use tokio::time::Instant;

use super::Breach;

/// The longest between two looks at a connection that may be stalled.
const MAX_TICK: Duration = Duration::from_secs(1);

/// How often to look at a connection that may be stalled.
pub(super) fn tick(limits: &RequestLimits) -> Duration {
    (limits.stall_timeout.min(limits.request_timeout) / 8).min(MAX_TICK)
}

/// An exchange, as seen at one moment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sight {
    /// Bytes of the request's body that have come.
    pub received: u64,
    /// Some of the request's body has yet to come.
    pub is_receiving: bool,
    /// And the service has asked for it, and none is there.
    pub is_awaiting: bool,
    /// When the service last took a piece of it.
    pub last_taken: Option<Instant>,
    pub has_responded: bool,
}

/// Decides from looks at a slow exchange whose time is passing: the handler's, or the client's.
///
/// Time in which the body moves is nobody's, so that neither a slow client nor a slow disk ends an
/// upload. Time that could be either's is nobody's too, so that no limit is reached early. The
/// handler's time starts again with each piece that it takes, so that its writes do not add up.
pub(super) struct Clocks {
    last: (Instant, Sight),
    handler: Duration,
    silence: Duration,
    /// The client has been given up on, so all further time is the handler's.
    has_stalled: bool,
}

impl Clocks {
    /// For an exchange that began `age` ago.
    pub(super) fn new(now: Instant, sight: Sight, age: Duration) -> Self {
        Self {
            last: (now, sight),
            handler: if sight.is_receiving {
                Duration::ZERO
            } else {
                age
            },
            silence: Duration::ZERO,
            has_stalled: false,
        }
    }

    /// All further time is the handler's.
    pub(super) fn give_up_on_client(&mut self) {
        self.has_stalled = true;
    }

    /// Tells how soon to look again.
    pub(super) fn look(
        &mut self,
        now: Instant,
        mut sight: Sight,
        limits: &RequestLimits,
    ) -> Result<Duration, Breach> {
        sight.is_awaiting &= !self.has_stalled;
        let (then, before) = std::mem::replace(&mut self.last, (now, sight));
        let is_still = sight.received == before.received;
        match (is_still, before.is_awaiting, sight.is_awaiting) {
            (true, true, true) => self.silence += now - then,
            (true, false, false) => self.handler += now - then,
            _ => self.silence = Duration::ZERO,
        }
        if let Some(taken) = sight.last_taken {
            self.handler = self.handler.min(now - taken);
        }
        let left = limits.request_timeout.saturating_sub(self.handler);
        if sight.is_awaiting && self.silence >= limits.stall_timeout {
            self.give_up_on_client();
            Err(Breach::NotSending)
        } else if !sight.has_responded && left.is_zero() {
            Err(Breach::Late)
        } else if sight.is_receiving {
            Ok(tick(limits))
        } else {
            Ok(left)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// The first breach in 1,000 s under the default limits, and its second.
    fn run(sight: impl Fn(u64) -> Sight) -> Option<(Breach, u64)> {
        let (start, limits) = (Instant::now(), RequestLimits::default());
        let mut clocks = Clocks::new(start, sight(0), Duration::ZERO);
        let mut age = Duration::ZERO;
        while age < 1000 * SECOND {
            match clocks.look(start + age, sight(age.as_secs()), &limits) {
                Ok(wait) => age += wait.max(SECOND),
                Err(breach) => return Some((breach, age.as_secs())),
            }
        }
        None
    }

    fn upload(received: u64, is_awaiting: bool) -> Sight {
        Sight {
            received,
            is_receiving: true,
            is_awaiting,
            last_taken: None,
            has_responded: false,
        }
    }

    fn whole(received: u64, has_responded: bool) -> Sight {
        Sight {
            is_receiving: false,
            has_responded,
            ..upload(received, false)
        }
    }

    #[test]
    fn a_handler_has_its_time_until_it_responds() {
        assert_eq!(run(|_| whole(0, false)), Some((Breach::Late, 30)));
        assert_eq!(run(|_| upload(0, false)), Some((Breach::Late, 30)));
        assert_eq!(run(|second| whole(0, second >= 29)), None);
    }

    #[test]
    fn the_handler_is_not_charged_for_the_body() {
        let sight = |second| match second {
            0..500 => upload(second / 50, true),
            _ => whole(500, false),
        };
        assert_eq!(run(sight), Some((Breach::Late, 530)));
        assert_eq!(run(|second| upload(second, false)), None);
    }

    #[test]
    fn the_handler_has_its_time_anew_for_each_piece() {
        let start = Instant::now();
        let sight = |second: u64| {
            let pieces = second.min(500) / 20;
            Sight {
                last_taken: Some(start + Duration::from_secs(pieces * 20)),
                ..upload(pieces, false)
            }
        };
        assert!(matches!(run(sight), Some((Breach::Late, 530..=531))));
    }

    #[test]
    fn a_handler_that_outlasts_a_stalled_client_is_late() {
        let (start, limits, sight) = (Instant::now(), RequestLimits::default(), upload(0, true));
        let mut clocks = Clocks::new(start, sight, Duration::ZERO);
        let looks = (0..=91).map(|second| clocks.look(start + second * SECOND, sight, &limits));
        let breaches: Vec<_> = looks.filter_map(Result::err).collect();
        assert_eq!(breaches, [Breach::NotSending, Breach::Late]);
    }

    #[test]
    fn a_client_is_stalled_only_by_a_whole_silence_while_it_is_awaited() {
        for gap in 1..=60 {
            assert_eq!(run(|second| upload(second / gap, true)), None, "{gap}");
        }
        for start in 0..30 {
            let sight = |second| upload(0, second >= start);
            assert_eq!(run(sight), Some((Breach::NotSending, start + 60)));
        }
    }
}
