//! One process's standard output and error.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use casemate_wire::ChannelError;
use casemate_wire::control::Member;

use crate::lines::Lines;
use crate::logs::Logs;

/// The most bytes in one read. It is small because each byte can be a line, with a stamp and a name.
const CHUNK: usize = 16 * 1024;

pub(crate) struct Output {
    member: String,
    /// Non-blocking, and opened apart from the process's own copy, so that it stays so.
    pipe: File,
    lines: Lines,
}

impl Output {
    pub(crate) fn new(member: &Member, pipe: OwnedFd) -> Self {
        Self {
            member: member.to_string(),
            pipe: pipe.into(),
            lines: Lines::default(),
        }
    }

    /// Reads once, logs each whole line, and tells whether that emptied the pipe.
    pub(crate) fn read(&mut self, logs: &mut Logs) -> Result<bool, ChannelError> {
        let mut chunk = [0; CHUNK];
        let length = match self.pipe.read(&mut chunk) {
            Ok(0) => return Err(ChannelError::Closed),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => 0,
            result => result?,
        };
        let log = |line: &[u8]| logs.printed(&self.member, line);
        self.lines.push(&chunk[..length], log);
        Ok(length < CHUNK)
    }

    pub(crate) fn member(&self) -> &str {
        &self.member
    }

    /// Logs the last line, if it was left unfinished.
    pub(crate) fn finish(&self, logs: &mut Logs) {
        if let Some(line) = self.lines.rest() {
            logs.printed(&self.member, line);
        }
    }
}

impl AsFd for Output {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pipe.as_fd()
    }
}
