//! Times a client while its request's body is awaited.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use casemate_wire::MinRate;
use tokio::time::{Instant, Sleep, sleep_until};

/// Longer than any wait, and short enough to add to an instant.
const FOR_EVER: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

/// Runs from its first poll after being cleared. One that is never polled costs nothing.
#[derive(Default)]
pub(super) struct Timer {
    sleep: Option<Pin<Box<Sleep>>>,
    since: Option<Instant>,
}

impl Timer {
    /// Tells how long it ran.
    pub(super) fn clear(&mut self) -> Duration {
        (self.since.take()).map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub(super) fn poll(&mut self, cx: &mut Context<'_>, duration: Duration) -> Poll<()> {
        let deadline = *self.since.get_or_insert_with(Instant::now) + duration.min(FOR_EVER);
        let sleep = (self.sleep).get_or_insert_with(|| Box::pin(sleep_until(deadline)));
        if sleep.deadline() != deadline {
            sleep.as_mut().reset(deadline);
        }
        sleep.as_mut().poll(cx)
    }
}

/// Time in which the service takes no more of the body is not the client's.
#[derive(Default)]
pub(super) struct BodyClock {
    timer: Timer,
    waited: Duration,
    bytes: u64,
}

impl BodyClock {
    pub(super) fn pause(&mut self) {
        self.waited += self.timer.clear();
    }

    pub(super) fn count(&mut self, bytes: usize) {
        self.pause();
        self.bytes += bytes as u64;
    }

    /// Ready when the client has been silent for `stall`, or has fallen below `min_rate`.
    pub(super) fn poll_late(
        &mut self,
        cx: &mut Context<'_>,
        stall: Duration,
        min_rate: Option<MinRate>,
    ) -> Poll<()> {
        let left = min_rate.map(|rate| rate.allowance(self.bytes).saturating_sub(self.waited));
        self.timer.poll(cx, stall.min(left.unwrap_or(stall)))
    }
}
