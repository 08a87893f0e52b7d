//! Which lines go to the access log, the service log and the terminal.

use std::fmt::Display;
use std::fs::File;

use casemate_wire::log::{Access, Level};
use jiff::Timestamp;

use crate::escape;
use crate::file::LogFile;
use crate::format::{self, Kind, Stamp};
use crate::style::Settings;
use crate::terminal::Terminal;

/// A round that has made this many bytes for a file writes them at once, which bounds its memory.
pub(crate) const MAX_WAITING: usize = 512 * 1024;

/// The name on the logger's own lines.
pub(crate) const LOGGER: &str = "logger";

pub(crate) struct Logs {
    access: LogFile,
    service: LogFile,
    terminal: Terminal,
    settings: Settings,
    stamp: Stamp,
    produced: u64,
}

impl Logs {
    pub(crate) fn new(terminal: Terminal) -> Self {
        Self {
            access: LogFile::default(),
            service: LogFile::default(),
            terminal,
            settings: Settings::default(),
            stamp: Stamp::default(),
            produced: 0,
        }
    }

    pub(crate) fn set(&mut self, settings: Settings) {
        self.settings = settings;
    }

    pub(crate) fn has_files(&self) -> bool {
        self.access.is_open() && self.service.is_open()
    }

    pub(crate) fn replace_access_log(&mut self, file: File) {
        self.access.replace(file);
    }

    pub(crate) fn replace_service_log(&mut self, file: File) {
        self.service.replace(file);
    }

    /// Lines bear this time until the next call.
    pub(crate) fn read_clock(&mut self) {
        self.stamp.set(Timestamp::now());
    }

    /// How many bytes of lines have been made, in all.
    pub(crate) fn produced(&self) -> u64 {
        self.produced
    }

    pub(crate) fn access(
        &mut self,
        member: impl Display,
        service: &str,
        caller: Option<&str>,
        access: &Access,
    ) {
        if self.settings.shows_requests {
            self.show(
                &member.to_string(),
                Kind::Printed,
                &self.settings.request(access),
            );
        }
        let waiting = &mut self.access.waiting;
        let start = waiting.len();
        format::access(&self.stamp, service, caller, access, waiting);
        self.produced += (waiting.len() - start) as u64;
        self.flush_if_full();
    }

    pub(crate) fn event(&mut self, level: Level, member: &str, text: &str) {
        let kind = Kind::Event(level);
        let mut shown_as = kind;
        for line in lines_of(text) {
            self.line(kind, member, line.as_bytes(), Some(shown_as));
            // On the terminal, the later lines of an event read as they were written.
            shown_as = Kind::Printed;
            self.flush_if_full();
        }
    }

    pub(crate) fn printed(&mut self, member: &str, line: &[u8]) {
        self.line(Kind::Printed, member, line, Some(Kind::Printed));
        self.flush_if_full();
    }

    /// The launcher has already shown its notes on the terminal.
    pub(crate) fn note(&mut self, level: Level, text: &str) {
        for line in lines_of(text) {
            self.line(Kind::Event(level), "launcher", line.as_bytes(), None);
        }
    }

    /// Writes all that waits, with one write for each file that has any.
    pub(crate) fn flush(&mut self) {
        let kind = Kind::Event(Level::Error);
        if let Some(error) = self.access.flush() {
            let text = format!("cannot write the access log, so its lines are lost: {error}");
            self.line(kind, LOGGER, text.as_bytes(), Some(kind));
        }
        if let Some(error) = self.service.flush() {
            let text = format!("cannot write the service log, so its lines are lost: {error}");
            self.show(LOGGER, kind, text.as_bytes());
        }
        if self.service.lost > 0 && self.report_loss("service", self.service.lost) {
            self.service.lost = 0;
        }
        let is_over = self.access.lost > 0 && !self.access.is_failing();
        if is_over && self.report_loss("access", self.access.lost) {
            self.access.lost = 0;
        }
        self.terminal.flush();
    }

    /// Writes all that waits, and says wherever it still can what has been lost.
    pub(crate) fn finish(mut self) {
        if !self.service.is_open() {
            return self.terminal.drain();
        }
        self.flush();
        for (log, lost) in [("access", self.access.lost), ("service", self.service.lost)] {
            if lost > 0 {
                self.event(Level::Warn, LOGGER, &loss(log, lost));
            }
        }
        self.service.flush();
        let missed = self.terminal.finish();
        if missed > 0 {
            let lines = format::count(missed, "line");
            let text = format!("the terminal was blocked or closed, and missed up to {lines}");
            self.line(Kind::Event(Level::Warn), LOGGER, text.as_bytes(), None);
            self.service.flush();
        }
    }

    /// Adds a line to the service log. With `shown_as`, it is shown on the terminal too.
    fn line(&mut self, kind: Kind, member: &str, text: &[u8], shown_as: Option<Kind>) {
        if let Some(shown_as) = shown_as.filter(|_| !self.service.is_open()) {
            let mut line = shown_as.label().as_bytes().to_vec();
            escape::text(text, &mut line);
            self.produced += line.len() as u64;
            return self.terminal.show_for_command(&line);
        }
        let waiting = &mut self.service.waiting;
        let start = waiting.len();
        format::heading(&self.stamp, kind, member, waiting);
        let text_start = waiting.len();
        escape::text(text, waiting);
        if let Some(shown_as) = shown_as {
            self.terminal
                .show(self.settings, member, shown_as, &waiting[text_start..]);
        }
        waiting.push(b'\n');
        self.produced += (waiting.len() - start) as u64;
    }

    fn show(&self, member: &str, kind: Kind, text: &[u8]) {
        self.terminal.show(self.settings, member, kind, text);
    }

    fn flush_if_full(&mut self) {
        if self.access.waiting.len().max(self.service.waiting.len()) >= MAX_WAITING {
            self.flush();
        }
    }

    /// Tells whether the service log took the report. One that it did not take is not a loss.
    fn report_loss(&mut self, log: &str, lines: u64) -> bool {
        let (kind, text) = (Kind::Event(Level::Warn), loss(log, lines));
        let lost = self.service.lost;
        self.line(kind, LOGGER, text.as_bytes(), None);
        self.service.flush();
        self.service.lost = lost;
        let written = !self.service.is_failing();
        if written {
            self.show(LOGGER, kind, text.as_bytes());
        }
        written
    }
}

fn loss(log: &str, lines: u64) -> String {
    let lines = format::count(lines, "line");
    format!("lost {lines} of the {log} log because writes failed")
}

/// An empty text is still a line.
fn lines_of(text: &str) -> impl Iterator<Item = &str> {
    text.lines().chain(text.is_empty().then_some(""))
}
