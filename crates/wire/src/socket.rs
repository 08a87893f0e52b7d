//! A socket that joins tokio's epoll set only when it has to wait.
//!
//! Most lent sockets are written once and closed, and registering them would double their system
//! calls. Writability is watched through a second descriptor, and only while a write is blocked:
//! a Unix socket reports it each time that the peer reads, which would wake the sender for nothing.
//! TCP does not, so an [undivided](Socket::undivided) socket does without the second descriptor.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use rustix::fs::sendfile;
use rustix::net::{RecvFlags, SendFlags, recv, sendmsg};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::system;

/// The most bytes that one [`Socket::receive`] takes.
const READ_SIZE: usize = 16 * 1024;

/// Clones share the socket and wait separately; at most one of them may read.
///
/// Operations must pass `MSG_DONTWAIT`: any other holder of the socket can clear `O_NONBLOCK`.
pub struct Socket {
    readable: Option<AsyncFd<Arc<OwnedFd>>>,
    writable: Option<AsyncFd<Arc<OwnedFd>>>,
    descriptor: Arc<OwnedFd>,
    /// If so, `readable` watches for room too.
    is_undivided: bool,
    /// For an undivided socket: its last write would have blocked.
    is_blocked: bool,
}

/// How far a TCP peer is behind what has been written to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backlog {
    /// The bytes that it has acknowledged since the connection began.
    pub taken: u64,
    /// The bytes that the kernel still holds for it.
    pub waiting: u64,
}

impl Socket {
    pub fn new(descriptor: impl Into<Arc<OwnedFd>>) -> Self {
        Self {
            readable: None,
            writable: None,
            descriptor: descriptor.into(),
            is_undivided: false,
            is_blocked: false,
        }
    }

    /// A TCP socket that waits both ways on its one descriptor, so it can be written to when the
    /// process has no other to spare. No clone of it may read.
    pub fn undivided(descriptor: impl Into<Arc<OwnedFd>>) -> Self {
        Self {
            is_undivided: true,
            ..Self::new(descriptor)
        }
    }

    /// Leaves the epoll set, until it next has to wait.
    pub fn stop_watching(&mut self) {
        self.readable = None;
        self.stop_waiting_for_room();
    }

    /// Leaves the epoll set, and gives back the descriptor.
    pub fn into_descriptor(self) -> Arc<OwnedFd> {
        self.descriptor
    }

    /// For TCP: whether the kernel still holds part of what was written, for a client that is slow.
    pub fn has_unsent(&self) -> bool {
        system::has_unsent(self.as_fd()).unwrap_or(false)
    }

    /// For TCP. `None` if nothing waits for the peer, or the connection has ended.
    pub fn backlog(&self) -> Option<Backlog> {
        self.backlog_with(0)
    }

    /// The same, with so many `more` bytes that wait outside the kernel.
    pub fn backlog_with(&self, more: u64) -> Option<Backlog> {
        let waiting = || {
            system::unacknowledged(self.as_fd())
                .ok()
                .map(|bytes| bytes + more)
                .filter(|&bytes| bytes > 0)
        };
        waiting()?;
        // In this order, a byte that is acknowledged between the two is not counted twice.
        let taken = system::acknowledged(self.as_fd()).ok()??;
        let waiting = waiting()?;
        Some(Backlog { taken, waiting })
    }

    /// Appends what has arrived, without waiting, and tells how much. Zero is the end of the stream.
    pub fn receive(&self, bytes: &mut Vec<u8>) -> io::Result<usize> {
        Ok(receive(self.as_fd(), bytes)?.0)
    }

    /// [`Socket::receive`], once something has arrived.
    pub fn poll_receive(
        &mut self,
        cx: &mut Context<'_>,
        bytes: &mut Vec<u8>,
    ) -> Poll<io::Result<usize>> {
        self.poll_read(cx, |socket| receive(socket, bytes))
    }

    pub fn poll_send(
        &mut self,
        cx: &mut Context<'_>,
        bytes: &[IoSlice<'_>],
        flags: SendFlags,
    ) -> Poll<io::Result<usize>> {
        let flags = flags | SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        self.poll_write(cx, |socket| {
            Ok(sendmsg(socket, bytes, &mut Default::default(), flags)?)
        })
    }

    /// Sends at most `length` bytes of `file` from `offset`. Zero means that the file ends there.
    ///
    /// `sendfile` has no `MSG_DONTWAIT`. It is the listener's `SO_SNDTIMEO`, which clients' sockets
    /// inherit, that keeps it from blocking once another holder has cleared `O_NONBLOCK`.
    pub fn poll_send_file(
        &mut self,
        cx: &mut Context<'_>,
        file: BorrowedFd<'_>,
        mut offset: u64,
        length: usize,
    ) -> Poll<io::Result<usize>> {
        self.poll_write(cx, |socket| {
            Ok(sendfile(socket, file, Some(&mut offset), length)?)
        })
    }

    /// Has the next write try at once. TCP signals room only when a third of its buffer is free,
    /// so nothing but a write tells a slow peer from one that takes nothing.
    pub fn stop_waiting_for_room(&mut self) {
        self.writable = None;
        self.is_blocked = false;
    }

    /// Runs `read` once the socket is readable. Beside its result, `read` tells whether it emptied
    /// the socket, which saves the read that would only fail.
    pub fn poll_read<T>(
        &mut self,
        cx: &mut Context<'_>,
        mut read: impl FnMut(BorrowedFd<'_>) -> io::Result<(T, bool)>,
    ) -> Poll<io::Result<T>> {
        let readable = self.watch()?;
        loop {
            let mut guard = ready!(readable.poll_read_ready(cx))?;
            match read(readable.as_fd()) {
                Ok((value, emptied)) => {
                    if emptied {
                        guard.clear_ready();
                    }
                    return Poll::Ready(Ok(value));
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => guard.clear_ready(),
                Err(error) => return Poll::Ready(Err(error)),
            }
        }
    }

    /// Runs `write` at once, and again on each sign of room for as long as it would block.
    pub fn poll_write<T>(
        &mut self,
        cx: &mut Context<'_>,
        mut write: impl FnMut(BorrowedFd<'_>) -> io::Result<T>,
    ) -> Poll<io::Result<T>> {
        loop {
            if self.is_blocked {
                ready!(self.watch()?.poll_write_ready(cx))?.clear_ready();
            } else if let Some(writable) = &self.writable {
                ready!(writable.poll_write_ready(cx))?.clear_ready();
            }
            match write(self.descriptor.as_fd()) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => {
                    self.stop_waiting_for_room();
                    return Poll::Ready(result);
                }
            }
            self.is_blocked = self.is_undivided;
            if !self.is_undivided && self.writable.is_none() {
                let copy = self.descriptor.try_clone()?;
                self.writable = Some(system::register(copy.into(), Interest::WRITABLE)?);
            }
        }
    }

    fn watch(&mut self) -> io::Result<&AsyncFd<Arc<OwnedFd>>> {
        let interest = match self.is_undivided {
            true => Interest::READABLE | Interest::WRITABLE,
            false => Interest::READABLE,
        };
        match &mut self.readable {
            Some(readable) => Ok(readable),
            none => Ok(none.insert(system::register(self.descriptor.clone(), interest)?)),
        }
    }
}

/// Reads through the stack, so that a connection that waits holds no spare buffer.
fn receive(socket: BorrowedFd<'_>, bytes: &mut Vec<u8>) -> io::Result<(usize, bool)> {
    let mut buffer = [MaybeUninit::uninit(); READ_SIZE];
    let ((received, _), length) = recv(socket, &mut buffer, RecvFlags::DONTWAIT)?;
    bytes.extend_from_slice(received);
    Ok((length, length < READ_SIZE))
}

impl Clone for Socket {
    fn clone(&self) -> Self {
        Self::new(self.descriptor.clone())
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}
