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

/// How many of the bytes written to a TCP socket its peer has not acknowledged.
pub(crate) fn unacknowledged(socket: BorrowedFd<'_>) -> io::Result<u64> {
    Ok(count(socket, libc::TIOCOUTQ)?.try_into().unwrap_or(0))
}

/// How many it has acknowledged. `None` once the connection has ended.
pub(crate) fn acknowledged(socket: BorrowedFd<'_>) -> io::Result<Option<u64>> {
    const TCP_CLOSE: u8 = 7;
    // SAFETY: it has only integers, for which zero is a value.
    let mut info: libc::tcp_info = unsafe { std::mem::zeroed() };
    let mut length = size_of_val(&info) as libc::socklen_t;
    let (socket, value) = (socket.as_raw_fd(), (&raw mut info).cast());
    // SAFETY: the kernel writes at most `length` bytes, which is the size of `info`.
    match unsafe {
        libc::getsockopt(
            socket,
            libc::SOL_TCP,
            libc::TCP_INFO,
            value,
            &raw mut length,
        )
    } {
        0 => Ok((info.tcpi_state != TCP_CLOSE).then_some(info.tcpi_bytes_acked)),
        _ => Err(io::Error::last_os_error()),
    }
}

fn count(socket: BorrowedFd<'_>, request: libc::Ioctl) -> io::Result<libc::c_int> {
    let mut count = 0;
    // SAFETY: each of the requests above writes one `int`, and `count` is one.
    match unsafe { libc::ioctl(socket.as_raw_fd(), request, &raw mut count) } {
        0 => Ok(count),
        _ => Err(io::Error::last_os_error()),
    }
}
