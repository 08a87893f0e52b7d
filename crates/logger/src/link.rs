//! One process's channel: its records become lines, and it is told how many have been dealt with.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use casemate_wire::control::{Peer, Role};
use casemate_wire::log::{Level, Record, Written};
use casemate_wire::{ChannelError, Inbox, Outbox, Violation};

use crate::format::count;
use crate::logs::Logs;

pub(crate) struct Link {
    pub(crate) peer: Peer,
    member: String,
    socket: OwnedFd,
    inbox: Inbox<Record>,
    outbox: Outbox<Written>,
    received: u64,
    confirmed: u64,
}

impl Link {
    pub(crate) fn new(peer: Peer, socket: OwnedFd) -> Self {
        Self {
            member: peer.member.to_string(),
            peer,
            socket,
            inbox: Inbox::default(),
            outbox: Outbox::default(),
            received: 0,
            confirmed: 0,
        }
    }

    /// Reads once, logs each whole record, and tells whether that emptied the channel.
    pub(crate) fn read(&mut self, logs: &mut Logs) -> Result<bool, ChannelError> {
        let emptied = match self.inbox.fill(self.socket.as_fd()) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => true,
            result => result?,
        };
        while let Some((record, _)) = self.inbox.pop()? {
            self.log(record, logs)?;
            self.received += 1;
        }
        Ok(emptied)
    }

    /// Call it once the lines are written. Each count replaces the last, so at most one is kept for
    /// a peer that does not read them. A peer that is gone shows at the next read.
    pub(crate) fn confirm(&mut self) {
        let is_reading = self.confirmed == 0 || self.outbox.flush(self.socket.as_fd()).is_ok();
        if is_reading && self.confirmed < self.received {
            self.confirmed = self.received;
            let pushed = self.outbox.push(&Written(self.received), None);
            pushed.expect("every count fits in a frame");
            let _ = self.outbox.flush(self.socket.as_fd());
        }
    }

    fn log(&self, record: Record, logs: &mut Logs) -> Result<(), Violation> {
        match record {
            Record::Access(access) => match self.peer.member.role {
                Role::Service => logs.access(&self.member, &self.peer.member.name, &access),
                Role::Dispatcher => logs.access(&self.member, "-", &access),
                Role::Proxy
                | Role::Migrator
                | Role::Logger
                | Role::Monitor
                | Role::Publisher
                | Role::Keyd
                | Role::Acmed => {
                    return Err(Violation::Rule("it logged a request, and it answers none"));
                }
            },
            // The name goes in the line unescaped, and a service could use it to pass for another.
            Record::Relayed(service, access) => {
                let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
                if self.peer.member.role != Role::Dispatcher
                    || service.is_empty()
                    || !service.bytes().all(is_plain)
                {
                    return Err(Violation::Rule("it logged a request under another's name"));
                }
                logs.access(format_args!("service.{service}"), &service, &access);
            }
            Record::Event { level, text } => logs.event(level, &self.member, &text),
            Record::Lost {
                records,
                printed_bytes,
            } => {
                let (records, bytes) = (count(records, "log record"), count(printed_bytes, "byte"));
                let text = format!(
                    "lost {records} and {bytes} of printed output because the logger was slow or down"
                );
                logs.event(Level::Warn, &self.member, &text);
            }
        }
        Ok(())
    }
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
