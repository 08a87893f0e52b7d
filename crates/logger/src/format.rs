//! The layout of a line in each log.

use std::fmt;
use std::io::Write;

use casemate_wire::log::{Access, Level, MAX_FIELD};
use jiff::Timestamp;

use crate::escape;

/// What a line of the service log is.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Event(Level),
    /// From standard output or error.
    Printed,
}

impl Kind {
    fn word(self) -> &'static str {
        match self {
            Self::Event(Level::Error) => "ERROR",
            Self::Event(Level::Warn) => "WARN",
            Self::Event(Level::Info) => "INFO",
            Self::Event(Level::Debug) => "DEBUG",
            Self::Event(Level::Trace) => "TRACE",
            Self::Printed => "PRINT",
        }
    }

    /// What stands before the text on the terminal.
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Event(Level::Error) => "error: ",
            Self::Event(Level::Warn) => "warning: ",
            Self::Event(Level::Debug) => "debug: ",
            Self::Event(Level::Trace) => "trace: ",
            Self::Event(Level::Info) | Self::Printed => "",
        }
    }
}

/// A moment in UTC as each log spells it, made once for all the lines of a round.
#[derive(Default)]
pub(crate) struct Stamp {
    combined: Vec<u8>,
    rfc3339: Vec<u8>,
}

impl Stamp {
    pub(crate) fn set(&mut self, now: Timestamp) {
        self.combined.clear();
        self.rfc3339.clear();
        let combined = now.strftime("%d/%b/%Y:%H:%M:%S +0000");
        append(&mut self.combined, format_args!("{combined}"));
        append(&mut self.rfc3339, format_args!("{now:.3}"));
    }
}

/// A whole line of the access log.
pub(crate) fn access(
    stamp: &Stamp,
    service: &str,
    caller: Option<&str>,
    access: &Access,
    line: &mut Vec<u8>,
) {
    append(line, format_args!("{} - - [", access.client.to_canonical()));
    line.extend_from_slice(&stamp.combined);
    line.extend_from_slice(b"] ");
    quoted(&access.request_line, line);
    // Readers of this format expect three digits.
    let status = match access.status {
        status @ 100..=999 => status,
        _ => 0,
    };
    append(line, format_args!(" {status:03} {} ", access.body_bytes));
    quoted(&access.referer, line);
    line.push(b' ');
    quoted(&access.user_agent, line);
    if let Some(caller) = caller {
        append(line, format_args!(" caller={caller}"));
    }
    let id = access.request;
    append(line, format_args!(" service={service} id={id}\n"));
}

/// A line of the service log, up to its text.
pub(crate) fn heading(stamp: &Stamp, kind: Kind, member: &str, line: &mut Vec<u8>) {
    for part in [&stamp.rfc3339, kind.word().as_bytes(), member.as_bytes()] {
        line.extend_from_slice(part);
        line.push(b' ');
    }
}

/// Such as "1 line" and "2 lines".
pub(crate) fn count(number: u64, noun: &str) -> String {
    let plural = if number == 1 { "" } else { "s" };
    format!("{number} {noun}{plural}")
}

fn quoted(field: &[u8], line: &mut Vec<u8>) {
    line.push(b'"');
    match field {
        [] => line.push(b'-'),
        _ => escape::field(&field[..field.len().min(MAX_FIELD)], line),
    }
    line.push(b'"');
}

fn append(line: &mut Vec<u8>, text: fmt::Arguments<'_>) {
    line.write_fmt(text).expect("a vector takes every write");
}
