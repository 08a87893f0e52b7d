//! Holds a request to the timeouts. Only one that has turned out slow comes here, so a quick one
//! sets no timer for them.

use std::task::Context;
use std::time::Duration;

use casemate_loan::IDLE;
use casemate_wire::MinRate;
use tokio::time::Instant;

use super::clocks::{Clocks, Sight, tick};
use super::pace::Pace;
use super::{Breach, Breaches, Timer};
use crate::instance::Instance;

pub(crate) struct Watchdog {
    clocks: Clocks,
    times_client: bool,
    pace: Option<Pace>,
    timer: Timer,
    wait: Duration,
}

impl Watchdog {
    /// Times the handler of a request that has lasted `age`. The dispatcher times its client.
    pub(crate) fn new(sight: Sight, age: Duration) -> Box<Self> {
        Box::new(Self {
            clocks: Clocks::new(Instant::now(), sight, age),
            times_client: false,
            pace: None,
            timer: Timer::default(),
            wait: Duration::ZERO,
        })
    }

    /// Times the request's body too. The request has lasted [`IDLE`].
    pub(crate) fn with_client(sight: Sight, min_rate: Option<MinRate>) -> Box<Self> {
        let mut watchdog = Self::new(sight, IDLE);
        (watchdog.times_client, watchdog.pace) = (true, min_rate.map(Pace::new));
        watchdog
    }

    /// Notes a breach, and has the task polled again to act on it.
    pub(crate) fn watch(
        &mut self,
        cx: &mut Context<'_>,
        sight: Sight,
        instance: &Instance,
        breaches: &Breaches,
    ) {
        // A response may be quiet for as long as it likes.
        if sight.has_responded && !sight.is_receiving {
            return;
        }
        let too_slow = |pace: &mut Pace| pace.is_too_slow(Instant::now(), sight);
        if self.pace.take_if(too_slow).is_some() {
            self.clocks.give_up_on_client();
            breaches.note(Breach::TooSlow, instance);
            cx.waker().wake_by_ref();
        }
        while self.timer.poll(cx, self.wait).is_ready() {
            self.timer.clear();
            let mut limits = instance.settings().limits;
            if !self.times_client {
                limits.stall_timeout = Duration::MAX;
            }
            let verdict = self.clocks.look(Instant::now(), sight, &limits);
            self.wait = verdict
                .unwrap_or(tick(&limits))
                .max(Duration::from_millis(1));
            if let Err(breach) = verdict {
                breaches.note(breach, instance);
                cx.waker().wake_by_ref();
            }
        }
    }
}
