//! An exchange that has turned out slow.

use std::io;
use std::task::Context;
use std::time::Instant;

use casemate_loan::IDLE;
use casemate_wire::patience::READ_AHEAD;

use super::{Gate, Phase};
use crate::handoff::exchange::Stage;
use crate::serving::{Sight, Watchdog};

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
        let patience = (self.parting).patience(self.client_has_finished, Instant::now);
        match patience.is_some_and(|patience| self.timer.poll(cx, patience).is_ready()) {
            true => Err(io::ErrorKind::TimedOut.into()),
            false => Ok(()),
        }
    }
}
