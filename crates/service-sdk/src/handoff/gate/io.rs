//! hyper's reads and writes.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use hyper::rt::{Read, ReadBufCursor, Write};
use rustix::net::{SendFlags, Shutdown, shutdown};

use super::{Gate, Phase};
use crate::handoff::blockage::Blockage;
use crate::handoff::exchange::Stage;
use crate::serving::Breach;

impl Read for Gate {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(self.poll_next_request(cx))?;
        match self.phase {
            Phase::Request { .. } | Phase::Upgraded => {
                // The error goes to whoever awaits the body, in whichever task.
                if let Some(Breach::NotSending | Breach::TooSlow) = self.exchange.breaches.first() {
                    return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
                }
                self.is_starved = self.unread.is_empty() && self.poll_fill(cx)?.is_pending();
                if self.is_starved {
                    return Poll::Pending;
                }
                Poll::Ready(self.show(buffer))
            }
            Phase::Responding | Phase::Between(_) => {
                self.reader_waits = true;
                Poll::Pending
            }
            Phase::HandBack | Phase::Close => Poll::Ready(Ok(())),
        }
    }
}

impl Write for Gate {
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
        bytes: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let gate = &mut *self;
        if gate.watchdog.is_some() {
            gate.timer.clear();
        }
        // The end of a last response waits to share a packet with the FIN.
        let mut flags = SendFlags::empty();
        flags.set(SendFlags::MORE, gate.is_closing());
        loop {
            if let Poll::Ready(sent) = gate.socket.poll_send(cx, bytes, flags) {
                gate.blockage = None;
                return Poll::Ready(sent);
            }
            let blockage = gate
                .blockage
                .get_or_insert_with(|| Blockage::new(&gate.exchange));
            ready!(blockage.poll_retry(cx, &gate.exchange))?;
            gate.socket.stop_waiting_for_room();
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// hyper calls this each time that it is polled, once it has written all that it holds.
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let (Phase::Request { .. } | Phase::Responding) = self.phase else {
            return Poll::Ready(Ok(()));
        };
        let progress = self.exchange.progress();
        Poll::Ready(match (&self.phase, progress.stage) {
            (Phase::Responding, Stage::Produced) => self.finish_exchange(cx, progress.status),
            (_, stage) => self.watch(cx, stage),
        })
    }

    /// hyper also calls this before a hand-back, when the connection must go on.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        if let Phase::Upgraded = self.phase {
            shutdown(&self.socket, Shutdown::Write)?;
        }
        Poll::Ready(Ok(()))
    }
}
