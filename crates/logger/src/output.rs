//! One process's standard output and error.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use casemate_wire::ChannelError;
use casemate_wire::control::Member;
use rustix::pipe::{PipeFlags, SpliceFlags, pipe_with, splice};

use crate::lines::Lines;
use crate::logs::Logs;

/// The most bytes in one read. It is small because each byte can be a line, with a stamp and a name.
const CHUNK: usize = 16 * 1024;

pub(crate) struct Output {
    member: String,
    pipe: OwnedFd,
    lines: Lines,
}

impl Output {
    pub(crate) fn new(member: &Member, pipe: OwnedFd) -> Self {
        Self {
            member: member.to_string(),
            pipe,
            lines: Lines::default(),
        }
    }

    /// Reads once, logs each whole line, and tells whether that emptied the pipe.
    pub(crate) fn read(
        &mut self,
        siphon: &mut Siphon,
        logs: &mut Logs,
    ) -> Result<bool, ChannelError> {
        let mut chunk = [0; CHUNK];
        let length = match siphon.read(self.pipe.as_fd(), &mut chunk) {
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

/// Reads a pipe without ever waiting, by way of a pipe of the logger's own.
///
/// A process holds the reading end of its own output too. So it could clear `O_NONBLOCK` and empty
/// the pipe, and a plain `read` would stop the logger for good. `splice` has a flag of its own.
#[derive(Default)]
pub(crate) struct Siphon(Option<(OwnedFd, OwnedFd)>);

impl Siphon {
    pub(crate) fn read(&mut self, pipe: BorrowedFd<'_>, buffer: &mut [u8]) -> io::Result<usize> {
        let (outlet, inlet) = match self.0.take() {
            Some(ends) => ends,
            None => pipe_with(PipeFlags::NONBLOCK | PipeFlags::CLOEXEC)?,
        };
        let moved = splice(
            pipe,
            None,
            &inlet,
            None,
            buffer.len(),
            SpliceFlags::NONBLOCK,
        );
        let mut outlet = File::from(outlet);
        // A failure drops both ends, so what was left is never logged under another's name.
        outlet.read_exact(&mut buffer[..moved.unwrap_or(0)])?;
        self.0 = Some((outlet.into(), inlet));
        Ok(moved?)
    }
}
