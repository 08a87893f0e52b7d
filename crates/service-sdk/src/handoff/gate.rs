//! The socket as hyper sees it.
//!
//! hyper reads ahead and never says when it is between requests. So the gate shows it one request
//! at a time, and holds the next back until the response has been written. If that one is for
//! another service, or does not come, hyper is shown the end of the stream, and the connection goes
//! back to the dispatcher with all that was not shown.

use std::io::{self, IoSlice};
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::http::StatusCode;
use casemate_loan::{IDLE, Lease};
use casemate_route::{BodyScanner, Head, HeadScanner, is_blank};
use casemate_wire::Socket;
use casemate_wire::handoff::{Loan, Outcome};
use casemate_wire::log::Access;
use hyper::rt::{Read, ReadBufCursor, Write};
use rustix::net::{SendFlags, Shutdown, shutdown};

use super::Lender;
use super::exchange::{Exchange, Stage};
use super::limits::{Breach, Sight};
use super::timer::Timer;
use super::watchdog::{Blockage, Watchdog};

/// hyper takes this many fields without allocating. A head with more starts a loan of its own.
pub(super) const USUAL_FIELDS: usize = 100;

/// A client that has closed its sending side may be waiting or may have left, and only a write
/// tells which. If there is nothing to write to it for this long, its request is dropped.
const SILENCE_AFTER_CLOSE: Duration = Duration::from_secs(10);

/// A slow response stops watching for the client to leave once it has read this much ahead.
const READ_AHEAD: usize = 16 * 1024;

pub(super) struct Gate {
    socket: Socket,
    /// Read from the socket, and not yet shown to hyper.
    unread: Vec<u8>,
    client_has_finished: bool,
    /// hyper wants more of the request, and the socket has none.
    is_starved: bool,
    phase: Phase,
    /// hyper asked for the next request too early, and must be woken for it.
    reader_waits: bool,
    /// Only for an exchange that is slow enough to be worth it, and a place in the epoll set.
    watchdog: Option<Box<Watchdog>>,
    blockage: Option<Box<Blockage>>,
    shown: u64,
    timer: Timer,
    exchange: Arc<Exchange>,
    /// The current request's record, until it is logged.
    access: Option<Access>,
    lease: Lease,
    max_fields: usize,
}

enum Phase {
    /// hyper is being shown a request: the rest of its head, and then its body.
    Request {
        head: usize,
        body: BodyScanner,
    },
    /// hyper has the whole request.
    Responding,
    Between(HeadScanner),
    /// The connection has switched protocols, and all of it is hyper's.
    Upgraded,
    HandBack,
    Close,
}

impl Gate {
    pub(super) fn new(
        loan: Loan,
        socket: OwnedFd,
        lender: Arc<Lender>,
        exchange: Arc<Exchange>,
    ) -> Self {
        let mut gate = Self {
            socket: Socket::new(socket),
            unread: Vec::new(),
            client_has_finished: false,
            is_starved: false,
            phase: Phase::Close,
            reader_waits: false,
            watchdog: None,
            blockage: None,
            shown: 0,
            timer: Timer::default(),
            exchange,
            access: None,
            lease: Lease::new(&loan, lender),
            max_fields: USUAL_FIELDS,
        };
        if let Ok(Some(head)) = HeadScanner::default().scan(&loan.unread) {
            gate.max_fields = head.fields.max(USUAL_FIELDS);
            gate.admit(&head);
        }
        gate.unread = loan.unread;
        gate
    }

    pub(super) fn max_fields(&self) -> usize {
        self.max_fields
    }

    fn admit(&mut self, head: &Head<'_>) {
        let access = self.lease.admit(head);
        self.exchange.reset(access.request.sequence);
        self.access = Some(access);
        self.watchdog = None;
        self.timer.clear();
        self.phase = Phase::Request {
            head: head.length,
            body: head.body,
        };
    }

    /// Adds to `unread`, or learns that the client has finished sending.
    fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.client_has_finished {
            self.client_has_finished = ready!(self.socket.poll_receive(cx, &mut self.unread))? == 0;
        }
        Poll::Ready(Ok(()))
    }

    /// Shows hyper all that `unread` holds of the current request or upgraded stream.
    fn show(&mut self, mut buffer: ReadBufCursor<'_>) -> io::Result<()> {
        let mut length = self.unread.len().min(buffer.remaining());
        if let Phase::Request { head, body } = &mut self.phase {
            let of_head = length.min(*head);
            *head -= of_head;
            // The head goes alone, so that a bad body is an error that the handler can answer.
            length = match of_head {
                0 => body
                    .scan(&self.unread[..length])
                    .map_err(io::Error::other)?,
                _ => of_head,
            };
            if *head == 0 && body.is_done() {
                self.phase = Phase::Responding;
            }
        }
        buffer.put_slice(&self.unread[..length]);
        self.unread.drain(..length);
        self.shown += length as u64;
        Ok(())
    }

    /// Leaves `Between` for the next request, or for the end of the loan.
    fn poll_next_request(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while let Phase::Between(scanner) = &mut self.phase {
            let unread = std::mem::take(&mut self.unread);
            match scanner.scan(&unread) {
                Ok(Some(head)) if head.fields <= self.max_fields && self.lease.covers(&head) => {
                    self.admit(&head)
                }
                Ok(None) if !self.client_has_finished => {}
                Ok(None) if is_blank(&unread) => self.phase = Phase::Close,
                _ => self.phase = Phase::HandBack,
            }
            self.unread = unread;
            if matches!(self.phase, Phase::Between(_)) && self.poll_fill(cx)?.is_pending() {
                ready!(self.timer.poll(cx, IDLE));
                self.phase = Phase::HandBack;
            }
        }
        Poll::Ready(Ok(()))
    }

    /// Holds an exchange to its limits, once it has turned out slow.
    fn watch(&mut self, cx: &mut Context<'_>, stage: Stage) -> io::Result<()> {
        if self.watchdog.is_none() {
            if self.timer.poll(cx, IDLE).is_pending() {
                return Ok(());
            }
            self.timer.clear();
        }
        let is_receiving = matches!(self.phase, Phase::Request { .. });
        let sight = Sight {
            received: self.shown,
            is_receiving,
            is_awaiting: is_receiving && self.is_starved && self.exchange.is_awaited(),
            last_taken: self.exchange.progress().last_taken,
            has_responded: stage != Stage::Handling,
        };
        let watchdog = self.watchdog.get_or_insert_with(|| Watchdog::new(sight));
        watchdog.watch(cx, sight, &self.exchange);
        match is_receiving {
            true => Ok(()),
            false => self.watch_client(cx),
        }
    }

    /// Fails once the client has left, even if the handler or its stream is silent.
    fn watch_client(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        while !self.client_has_finished
            && self.unread.len() < READ_AHEAD
            && self.poll_fill(cx)?.is_ready()
        {}
        match self.client_has_finished && self.timer.poll(cx, SILENCE_AFTER_CLOSE).is_ready() {
            true => Err(io::ErrorKind::TimedOut.into()),
            false => Ok(()),
        }
    }

    /// The response has been written, and the request read.
    fn finish_exchange(&mut self, cx: &mut Context<'_>, status: u16) -> io::Result<()> {
        self.log();
        if self.is_closing() {
            self.phase = Phase::Close;
            if self.reader_waits {
                cx.waker().wake_by_ref();
            }
            return Ok(shutdown(&self.socket, Shutdown::Write)?);
        }
        self.timer.clear();
        self.phase = match status == StatusCode::SWITCHING_PROTOCOLS {
            true => Phase::Upgraded,
            false => Phase::Between(HeadScanner::default()),
        };
        if std::mem::take(&mut self.reader_waits) && self.poll_next_request(cx)?.is_ready() {
            cx.waker().wake_by_ref();
        }
        Ok(())
    }

    /// Whether what hyper still has to write is the last that the connection will carry.
    fn is_closing(&self) -> bool {
        self.lease.is_last() && matches!(self.phase, Phase::Responding) && {
            let progress = self.exchange.progress();
            progress.stage == Stage::Produced && progress.status != StatusCode::SWITCHING_PROTOCOLS
        }
    }

    fn log(&mut self) {
        if let Some(mut access) = self.access.take() {
            let progress = self.exchange.progress();
            (access.status, access.body_bytes) = (progress.status, progress.body_bytes);
            casemate_child::log::access(access);
        }
    }
}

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
                if let Some(progress) = self.exchange.breached()
                    && progress.breach == Some(Breach::NotSending)
                {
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

impl Drop for Gate {
    fn drop(&mut self) {
        self.log();
        let outcome = match self.phase {
            Phase::HandBack => Outcome::Returned(std::mem::take(&mut self.unread)),
            Phase::Request { .. } | Phase::Upgraded => Outcome::Linger,
            _ if self.unread.is_empty() => Outcome::Closed,
            _ => Outcome::Linger,
        };
        self.lease.end(outcome);
    }
}
