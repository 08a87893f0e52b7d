//! The two calls that channels need and that have no safe wrapper.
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
    let mut charged: libc::c_int = 0;
    // SAFETY: `TIOCOUTQ` writes one `int`, and `charged` is one.
    if unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut charged) } < 0 {
        return Err(io::Error::last_os_error());
    }
    // The count is of kernel memory, hundreds of bytes for each write. The kernel keeps one byte
    // charged while it wakes the sender.
    Ok(charged > 1)
}
