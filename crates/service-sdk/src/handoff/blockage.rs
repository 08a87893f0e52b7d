//! A client that is slow to take its response.

use std::io;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::Instant;

use super::exchange::{Exchange, Stage};
use crate::serving::{Breach, Timer};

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
        // Nothing polls a body whose client is not reading, and it may hold much.
        if exchange.progress().stage == Stage::Producing && exchange.is_cut_short() {
            return Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()));
        }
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
