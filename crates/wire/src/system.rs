//! The calls that sockets need and that have no safe wrapper.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Adds a descriptor to tokio's epoll set, until the result is dropped.
pub(crate) fn register(
    descriptor: Arc<OwnedFd>,
    interest: Interest,
) -> io::Result<AsyncFd<Arc<OwnedFd>>> {
    // SAFETY: the result holds the `Arc`, so the descriptor stays open under the same number.
    Ok(unsafe { AsyncFd::register_with_interest(descriptor, interest) }?)
}

/// Whether the peer of a Unix socket has yet to read something that was sent to it.
pub(crate) fn has_unread(socket: BorrowedFd<'_>) -> io::Result<bool> {
    // The count is of kernel memory, hundreds of bytes for each write. The kernel keeps one byte
    // charged while it wakes the sender.
    Ok(count(socket, libc::TIOCOUTQ)? > 1)
}

/// Whether a TCP socket holds bytes that it has not sent even once. A FIN counts as one.
pub(crate) fn has_unsent(socket: BorrowedFd<'_>) -> io::Result<bool> {
    Ok(count(socket, libc::SIOCOUTQNSD as libc::Ioctl)? > 1)
}

fn count(socket: BorrowedFd<'_>, request: libc::Ioctl) -> io::Result<libc::c_int> {
    let mut count = 0;
    // SAFETY: both of the requests above write one `int`, and `count` is one.
    match unsafe { libc::ioctl(socket.as_raw_fd(), request, &raw mut count) } {
        0 => Ok(count),
        _ => Err(io::Error::last_os_error()),
    }
}
