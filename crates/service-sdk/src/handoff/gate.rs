//! The socket as hyper sees it.
//!
//! hyper reads ahead and never says when it is between requests. So the gate shows it one request
//! at a time, and holds the next back until the response has been written. If that one is for
//! another service, or does not come, hyper is shown the end of the stream, and the connection goes
//! back to the dispatcher with all that was not shown.

use std::io::{self, IoSlice};
use std::net::Ipv4Addr;
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::http::StatusCode;
use casemate_loan::IDLE;
use casemate_route::{BodyScanner, Head, HeadScanner, is_blank};
use casemate_wire::handoff::{Loan, Outcome};
use casemate_wire::log::Access;
use casemate_wire::{RequestId, Socket};
use hyper::rt::{Read, ReadBufCursor, Write};
use rustix::net::{SendFlags, Shutdown, shutdown};

use super::Lender;
use super::exchange::{Exchange, Stage};
use super::timer::Timer;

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
    /// No request follows the current one.
    is_last: bool,
    phase: Phase,
    /// hyper asked for the next request too early, and must be woken for it.
    reader_waits: bool,
    /// The response is slow enough to be worth a place in the epoll set.
    is_watching: bool,
    timer: Timer,
    exchange: Arc<Exchange>,
    /// The current request's record, until it is logged.
    access: Option<Access>,
    terms: Terms,
    served: u32,
}

/// What does not change during a loan.
struct Terms {
    lender: Arc<Lender>,
    first: RequestId,
    client: std::net::IpAddr,
    lease: u32,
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
            is_last: loan.close,
            phase: Phase::Close,
            reader_waits: false,
            is_watching: false,
            timer: Timer::default(),
            exchange,
            access: None,
            terms: Terms {
                lender,
                first: loan.context.request,
                client: loan
                    .context
                    .client
                    .map_or(Ipv4Addr::UNSPECIFIED.into(), |client| client.ip()),
                lease: loan.lease,
                max_fields: USUAL_FIELDS,
            },
            served: 0,
        };
        if let Ok(Some(head)) = HeadScanner::default().scan(&loan.unread) {
            gate.terms.max_fields = head.fields.max(USUAL_FIELDS);
            gate.admit(&head);
        }
        gate.unread = loan.unread;
        gate
    }

    pub(super) fn max_fields(&self) -> usize {
        self.terms.max_fields
    }

    fn admit(&mut self, head: &Head<'_>) {
        let mut request = self.terms.first;
        request.sequence = request.sequence.wrapping_add(self.served);
        self.served += 1;
        self.is_watching = false;
        self.is_last |= !head.keep_alive;
        self.exchange.reset(request.sequence);
        self.timer.clear();
        self.access = Some(Access {
            client: self.terms.client,
            request,
            request_line: head.line.to_vec(),
            status: 0,
            body_bytes: 0,
            referer: head.referer.to_vec(),
            user_agent: head.user_agent.to_vec(),
        });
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
        Ok(())
    }

    /// Leaves `Between` for the next request, or for the end of the loan.
    fn poll_next_request(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while let Phase::Between(scanner) = &mut self.phase {
            let unread = std::mem::take(&mut self.unread);
            match scanner.scan(&unread) {
                Ok(Some(head)) if self.terms.cover(&head, self.served) => self.admit(&head),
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

    /// Fails once the client has left, even if the handler or its stream is silent.
    fn watch_client(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        if !self.is_watching {
            if self.timer.poll(cx, IDLE).is_pending() {
                return Ok(());
            }
            self.is_watching = true;
            self.timer.clear();
        }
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
        self.is_last && matches!(self.phase, Phase::Responding) && {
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

impl Terms {
    fn cover(&self, head: &Head<'_>, served: u32) -> bool {
        served < self.lease && head.fields <= self.max_fields && self.lender.routes_here(head)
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
                if self.unread.is_empty() {
                    ready!(self.poll_fill(cx))?;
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
        self.timer.clear();
        // The end of a last response waits to share a packet with the FIN.
        let mut flags = SendFlags::empty();
        flags.set(SendFlags::MORE, self.is_closing());
        self.socket.poll_send(cx, bytes, flags)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// hyper calls this each time that it is polled, once it has written all that it holds.
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Phase::Responding = self.phase else {
            return Poll::Ready(Ok(()));
        };
        let progress = self.exchange.progress();
        Poll::Ready(match progress.stage {
            Stage::Producing => self.watch_client(cx),
            Stage::Produced => self.finish_exchange(cx, progress.status),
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
        self.terms
            .lender
            .end_loan(self.terms.first.connection, self.served, outcome);
    }
}
