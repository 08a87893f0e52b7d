//! Signals, and the end of a session.

use std::process::{ExitCode, ExitStatus};
use std::sync::mpsc::{Receiver, SyncSender};
use std::thread;

use nix::sys::signal::{SIGHUP, SIGINT, SIGTERM, SigSet};
use rustix::process::Signal;

use super::{Event, Session};
use crate::Result;
use crate::dev::agenda::Ending;
use crate::dev::progress::complain;

/// Before any other thread starts, so that all have the signals blocked.
pub(super) fn hear_signals(events: SyncSender<Event>) -> Result<()> {
    let signals = SigSet::from_iter([SIGHUP, SIGINT, SIGTERM]);
    signals.thread_block()?;
    thread::spawn(move || {
        let mut is_first = true;
        while let Ok(signal) = signals.wait() {
            // A terminal that closes can send two, from the shell and from the kernel.
            if std::mem::take(&mut is_first) || signal != SIGHUP {
                let _ = events.send(Event::Interrupted);
            }
        }
    });
    Ok(())
}

impl Session<'_> {
    /// Each interrupt is passed on, so a second one hurries the launcher as it would in `run`.
    /// Also gives whether there was one.
    pub(super) fn stop(&mut self, events: &Receiver<Event>) -> (ExitCode, bool) {
        self.leash.cut();
        let (mut code, mut was_interrupted) = (ExitCode::SUCCESS, false);
        self.launcher
            .iter()
            .for_each(|own| own.signal(Signal::TERM));
        // No answer may be left for the next session to take for its own.
        while self.launcher.is_some() || self.agenda.is_building() || self.agenda.is_asking() {
            match events.recv() {
                Ok(Event::Interrupted) => {
                    was_interrupted = true;
                    self.launcher
                        .iter()
                        .for_each(|own| own.signal(Signal::TERM));
                }
                Ok(Event::Built(..)) => self.agenda.built(false),
                Ok(Event::Answered(..)) => self.agenda.answered(Ending::Done),
                Ok(Event::Exited(status)) => (self.launcher, code) = (None, exit_code(status)),
                Ok(Event::Stirred) | Err(_) => {}
            }
        }
        (code, was_interrupted)
    }
}

pub(super) fn exit_code(launcher: ExitStatus) -> ExitCode {
    if launcher.code().is_none() {
        complain(format_args!("the launcher was killed ({launcher})"));
    }
    ExitCode::from(u8::from(!launcher.success()))
}
