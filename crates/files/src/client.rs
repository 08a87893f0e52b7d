//! A lent socket. Every wait for it has an end.

use std::future::poll_fn;
use std::io::{self, ErrorKind, IoSlice};
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use casemate_loan::IDLE;
use casemate_wire::Socket;
use rustix::net::{SendFlags, Shutdown, shutdown};
use tokio::time::{Instant, Sleep, sleep};

use crate::file::{Content, File, ReadError};
use crate::response::Body;

/// The most of a file that one client is sent before all others, and the launcher, have had a turn.
const TURN: u64 = 1024 * 1024;

pub(crate) struct Client {
    socket: Socket,
    /// Set again for each wait, which costs less than a new one.
    timer: Pin<Box<Sleep>>,
    stall_timeout: Duration,
    /// Of the latest response, head and body.
    sent: u64,
}

impl Client {
    pub(crate) fn new(socket: OwnedFd, stall_timeout: Duration) -> Self {
        Self {
            socket: Socket::new(socket),
            timer: Box::pin(sleep(IDLE)),
            stall_timeout,
            sent: 0,
        }
    }

    /// Starts the time within which the next head must be whole.
    pub(crate) fn expect_request(&mut self) {
        self.timer.as_mut().reset(Instant::now() + IDLE);
    }

    /// Adds to `unread`, and tells how much. `None` once that time is over.
    pub(crate) async fn receive(&mut self, unread: &mut Vec<u8>) -> Option<io::Result<usize>> {
        poll_fn(|cx| match self.socket.poll_receive(cx, unread) {
            Poll::Ready(result) => Poll::Ready(Some(result)),
            Poll::Pending => self.timer.as_mut().poll(cx).map(|()| None),
        })
        .await
    }

    pub(crate) fn sent(&self) -> u64 {
        self.sent
    }

    /// After an error the response is short of its length, and the connection must be closed.
    pub(crate) async fn send(
        &mut self,
        head: &[u8],
        body: &Body,
        is_last: bool,
    ) -> Result<(), ReadError> {
        self.sent = 0;
        // The end of a last response waits to share a packet with the FIN.
        let mut ending = SendFlags::empty();
        ending.set(SendFlags::MORE, is_last);
        match body {
            Body::Empty => self.send_bytes([head, b""], ending).await?,
            Body::Text(text) => self.send_bytes([head, text.as_bytes()], ending).await?,
            Body::Part(file, part) => match &file.content {
                Content::Read(bytes) => {
                    let part = &bytes[part.start as usize..part.end as usize];
                    self.send_bytes([head, part], ending).await?;
                }
                Content::Open(open) => {
                    self.send_bytes([head, b""], SendFlags::MORE).await?;
                    // The last byte is held back until the file is known not to have changed, so a
                    // client never takes a mix of two versions for a whole response.
                    let mut last = [0];
                    self.send_file(file, open, part.start..part.end - 1).await?;
                    open.read_exact_at(&mut last, part.end - 1)?;
                    file.check()?;
                    self.send_bytes([&last, b""], ending).await?;
                }
            },
        }
        if is_last {
            shutdown(&self.socket, Shutdown::Write).map_err(io::Error::from)?;
        }
        Ok(())
    }

    async fn send_bytes(&mut self, parts: [&[u8]; 2], flags: SendFlags) -> io::Result<()> {
        let mut parts = parts.map(IoSlice::new);
        let mut rest = &mut parts[..];
        while !rest.is_empty() {
            let send = self.write(|socket, cx| socket.poll_send(cx, rest, flags));
            let sent = send.await?;
            IoSlice::advance_slices(&mut rest, sent);
        }
        Ok(())
    }

    async fn send_file(
        &mut self,
        file: &File,
        open: &std::fs::File,
        mut rest: Range<u64>,
    ) -> Result<(), ReadError> {
        while !rest.is_empty() {
            let (offset, length) = (rest.start, TURN.min(rest.end - rest.start) as usize);
            let send = self.write(|it, cx| it.poll_send_file(cx, open.as_fd(), offset, length));
            match send.await? {
                0 => return Err(ReadError::Changed),
                sent => rest.start += sent as u64,
            }
            if !rest.is_empty() {
                tokio::task::yield_now().await;
                file.check()?;
            }
        }
        Ok(())
    }

    /// One write that takes something, unless the client has stalled.
    async fn write(
        &mut self,
        mut write: impl FnMut(&mut Socket, &mut Context<'_>) -> Poll<io::Result<usize>>,
    ) -> io::Result<usize> {
        let mut is_waiting = false;
        let sent = poll_fn(|cx| {
            if let Poll::Ready(result) = write(&mut self.socket, cx) {
                return Poll::Ready(result);
            }
            if !std::mem::replace(&mut is_waiting, true) {
                self.timer.set(sleep(self.stall_timeout));
            }
            ready!(self.timer.as_mut().poll(cx));
            self.socket.stop_waiting_for_room();
            match write(&mut self.socket, cx) {
                Poll::Pending => Poll::Ready(Err(ErrorKind::TimedOut.into())),
                done => done,
            }
        })
        .await?;
        self.sent += sent as u64;
        Ok(sent)
    }
}
