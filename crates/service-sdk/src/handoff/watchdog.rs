//! Holds a connection to the timeouts. Only an exchange that has turned out slow comes here, so a
//! quick one sets no timer for them.

use std::io;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use casemate_loan::IDLE;
use tokio::time::Instant;

use super::exchange::Exchange;
use super::limits::{Breach, Clocks, Sight, tick};
use super::timer::Timer;

/// Times the handler and the request's body.
pub(super) struct Watchdog {
    clocks: Clocks,
    timer: Timer,
    wait: Duration,
}

impl Watchdog {
    /// For an exchange that has lasted [`IDLE`].
    pub(super) fn new(sight: Sight) -> Box<Self> {
        Box::new(Self {
            clocks: Clocks::new(Instant::now(), sight, IDLE),
            timer: Timer::default(),
            wait: Duration::ZERO,
        })
    }

    /// Tells the exchange of a breach, and has the connection polled again to act on it.
    pub(super) fn watch(&mut self, cx: &mut Context<'_>, sight: Sight, exchange: &Exchange) {
        // A response may be quiet for as long as it likes.
        if sight.has_responded && !sight.is_receiving {
            return;
        }
        while self.timer.poll(cx, self.wait).is_ready() {
            self.timer.clear();
            let limits = exchange.instance.settings().limits;
            let verdict = self.clocks.look(Instant::now(), sight, &limits);
            self.wait = verdict
                .unwrap_or(tick(&limits))
                .max(Duration::from_millis(1));
            if let Err(breach) = verdict {
                exchange.breach(breach);
                cx.waker().wake_by_ref();
            }
        }
    }
}

/// Times a write that the socket has no room for.
pub(super) struct Blockage {
    since: Instant,
    patience: Duration,
    was_last_try: bool,
    timer: Timer,
}

impl Blockage {
    pub(super) fn new(exchange: &Exchange) -> Box<Self> {
        Box::new(Self {
            since: Instant::now(),
            patience: exchange.instance.settings().limits.stall_timeout,
            was_last_try: false,
            timer: Timer::default(),
        })
    }

    /// Ready when the write is to be tried again. The kernel accepts one long before it reports
    /// room, so only that shows whether a slow client is moving.
    pub(super) fn poll_retry(
        &mut self,
        cx: &mut Context<'_>,
        exchange: &Exchange,
    ) -> Poll<io::Result<()>> {
        if self.was_last_try {
            exchange.breach(Breach::NotTaking);
            return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
        }
        ready!(self.timer.poll(cx, self.patience / 8));
        self.timer.clear();
        self.was_last_try = self.since.elapsed() >= self.patience;
        Poll::Ready(Ok(()))
    }
}
