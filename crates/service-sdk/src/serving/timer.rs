//! A timer that a connection sets again for each request, at no more cost than reading the clock.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep};

/// Runs from its first poll after being cleared.
#[derive(Default)]
pub(crate) struct Timer {
    sleep: Option<Pin<Box<Sleep>>>,
    is_running: bool,
}

impl Timer {
    pub(crate) fn clear(&mut self) {
        self.is_running = false;
    }

    pub(crate) fn poll(&mut self, cx: &mut Context<'_>, duration: Duration) -> Poll<()> {
        let sleep = self.sleep.get_or_insert_with(|| Box::pin(sleep(duration)));
        if !std::mem::replace(&mut self.is_running, true) {
            sleep.as_mut().reset(Instant::now() + duration);
        }
        sleep.as_mut().poll(cx)
    }
}
