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
                Role::Service => logs.access(&self.member, &self.peer.member.name, None, &access),
                Role::Dispatcher | Role::Switchboard => {
                    logs.access(&self.member, "-", None, &access)
                }
                Role::Proxy
                | Role::Migrator
                | Role::Logger
                | Role::Monitor
                | Role::Publisher
                | Role::Keyd
                | Role::Acmed
                | Role::Egress => {
                    return Err(Violation::Rule("it logged a request, and it answers none"));
                }
            },
            // The name goes in the line unescaped, and a service could use it to pass for another.
            Record::Relayed(service, access) => {
                if !self.peer.member.role.dispatches() || !is_name(&service) {
                    return Err(Violation::Rule("it logged a request under another's name"));
                }
                logs.access(format_args!("service.{service}"), &service, None, &access);
            }
            Record::Call {
                caller,
                callee,
                access,
            } => {
                let is_switchboard = self.peer.member.role == Role::Switchboard;
                if !is_switchboard || !callee.iter().chain([&caller]).all(|name| is_name(name)) {
                    return Err(Violation::Rule("it logged a call under another's name"));
                }
                match callee {
                    Some(callee) => logs.access(
                        format_args!("service.{callee}"),
                        &callee,
                        Some(&caller),
                        &access,
                    ),
                    None => logs.access(&self.member, "-", Some(&caller), &access),
                }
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

fn is_name(text: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    !text.is_empty() && text.bytes().all(is_plain)
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
