//! A channel to the switchboard, as hyper reads and writes it.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll};

use casemate_wire::Socket;
use hyper::rt::{Read, ReadBufCursor, Write};
use rustix::net::{RecvFlags, SendFlags, Shutdown, recv, shutdown};

/// The most bytes in one read.
const READ_SIZE: usize = 16 * 1024;

pub(crate) struct Transport(pub Socket);

impl Read for Transport {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        mut cursor: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        self.0.poll_read(cx, |socket| {
            let mut buffer = [MaybeUninit::uninit(); READ_SIZE];
            let room = &mut buffer[..cursor.remaining().min(READ_SIZE)];
            let ((received, unused), _) = recv(socket, room, RecvFlags::DONTWAIT)?;
            cursor.put_slice(received);
            Ok(((), !unused.is_empty()))
        })
    }
}

impl Write for Transport {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.0.poll_send(cx, parts, SendFlags::empty())
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        // It fails only if the channel has already ended.
        let _ = shutdown(&self.0, Shutdown::Write);
        Poll::Ready(Ok(()))
    }
}
