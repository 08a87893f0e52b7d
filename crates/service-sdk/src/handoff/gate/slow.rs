//! An exchange that has turned out slow.

use std::io;
use std::task::Context;
use std::time::Duration;

use casemate_loan::IDLE;

use super::{Gate, Phase};
use crate::handoff::exchange::Stage;
use crate::serving::{Sight, Watchdog};

/// A client that has closed its sending side may be waiting or may have left, and only a write
/// tells which. If there is nothing to write to it for this long, its request is dropped.
const SILENCE_AFTER_CLOSE: Duration = Duration::from_secs(10);

/// A slow response stops watching for the client to leave once it has read this much ahead.
const READ_AHEAD: usize = 16 * 1024;

impl Gate {
    /// Holds an exchange to its limits, once it has turned out slow.
    pub(super) fn watch(&mut self, cx: &mut Context<'_>, stage: Stage) -> io::Result<()> {
        if self.watchdog.is_none() {
            if self.timer.poll(cx, IDLE).is_pending() {
                return Ok(());
            }
            self.timer.clear();
        }
        let is_receiving = matches!(self.phase, Phase::Request { .. });
        let sight = Sight {
            received: self.body_shown,
            is_receiving,
            is_awaiting: is_receiving && self.is_starved && self.exchange.is_awaited(),
            last_taken: self.exchange.progress().last_taken,
            has_responded: stage != Stage::Handling,
        };
        let watchdog = self
            .watchdog
            .get_or_insert_with(|| Watchdog::with_client(sight, self.min_rate));
        watchdog.watch(cx, sight, &self.exchange.instance, &self.exchange.breaches);
        match is_receiving {
            true => Ok(()),
            false => self.watch_client(cx),
        }
    }

    /// Fails once the client has left, even if the handler or its stream is silent.
    fn watch_client(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        while !self.client_has_finished
            && self.unread.len() < READ_AHEAD
            && self.poll_fill(cx)?.is_ready()
        {}
        match self.client_has_finished && self.timer.poll(cx, SILENCE_AFTER_CLOSE).is_ready() {
            true => Err(io::ErrorKind::TimedOut.into()),
            false => Ok(()),
        }
    }
}
