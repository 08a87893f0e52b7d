//! Frames a response for an HTTP/1 client, and writes it.

use std::io::{self, IoSlice, Write};
use std::task::{Context, Poll, ready};

use casemate_route::Head;
use http::StatusCode;

use super::clock::Timer;
use super::{Exchange, ResponseHead};
use crate::client::Client;

/// The most bytes of a body that are taken from the exchange for one write.
const MAX_WRITE: usize = 32 * 1024;

/// More than a status line and the fields that are added here.
const FRAMING: usize = 160;

/// How often a blocked write is tried within the stall timeout. The kernel accepts one long before
/// it reports room, so only that shows whether a slow client is moving.
const TRIES: u32 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Unanswered,
    Plain,
    Chunked,
    /// All of the response is in `bytes`, or has been written.
    Ended,
}

pub(super) struct Output {
    is_http_1_0: bool,
    /// Whether another request may follow.
    pub keeps_alive: bool,
    /// Only the end of the connection shows where the body ends.
    is_unframed: bool,
    stage: Stage,
    bytes: Vec<u8>,
    sent: usize,
    blockage: Timer,
    tries: u32,
    /// `bytes` count toward the backlog, since the client has left them waiting.
    is_counted: bool,
}

impl Output {
    pub(super) fn new(head: &Head<'_>) -> Self {
        Self {
            is_http_1_0: head.is_http_1_0,
            // A proxy in front would take a success for a tunnel.
            keeps_alive: head.keep_alive && head.method != "CONNECT",
            is_unframed: false,
            stage: Stage::Unanswered,
            bytes: Vec::new(),
            sent: 0,
            blockage: Timer::default(),
            tries: 0,
            is_counted: false,
        }
    }

    pub(super) fn has_begun(&self) -> bool {
        self.stage != Stage::Unanswered
    }

    /// Whether nothing waits to be written.
    pub(super) fn is_clear(&self) -> bool {
        self.bytes.is_empty()
    }

    pub(super) fn is_done(&self) -> bool {
        self.stage == Stage::Ended && self.is_clear()
    }

    /// Whether the client would take a close for the end of a response that has not ended.
    pub(super) fn would_seem_whole(&self) -> bool {
        self.is_unframed && !self.is_done()
    }

    pub(super) fn ask_for_body(&mut self) {
        self.put(b"HTTP/1.1 100 Continue\r\n\r\n");
    }

    /// With the start of the body, so that a small response is one write.
    pub(super) fn begin(&mut self, head: &ResponseHead, exchange: &mut Exchange) {
        let fields = head.fields.as_bytes();
        let body = exchange.available().min(MAX_WRITE);
        self.bytes.reserve(FRAMING + fields.len() + body);
        let status = StatusCode::from_u16(head.status).expect("the status has been checked");
        let reason = status.canonical_reason().unwrap_or_default();
        for part in ["HTTP/1.1 ", status.as_str(), " ", reason, "\r\n"] {
            self.put(part.as_bytes());
        }
        self.put(fields);
        if let Some(date) = &head.date {
            for part in [&b"date: "[..], date, b"\r\n"] {
                self.put(part);
            }
        }

        self.stage = Stage::Plain;
        match head.length {
            Some(length) => drop(write!(self.bytes, "content-length: {length}\r\n")),
            None if !head.has_body => {}
            None if head.status == 101 => self.keeps_alive = false,
            None if self.is_http_1_0 => (self.is_unframed, self.keeps_alive) = (true, false),
            None => {
                self.put(b"transfer-encoding: chunked\r\n");
                self.stage = Stage::Chunked;
            }
        }
        self.keeps_alive &= !head.fields.closes();
        self.put(match (self.keeps_alive, self.is_http_1_0) {
            _ if head.status == 101 => b"connection: upgrade\r\n\r\n",
            (false, _) => b"connection: close\r\n\r\n",
            (true, true) => b"connection: keep-alive\r\n\r\n",
            (true, false) => b"\r\n",
        });
        self.fill(exchange);
    }

    /// Takes the next part of the body, and tells whether there was one, or its end.
    pub(super) fn fill(&mut self, exchange: &mut Exchange) -> bool {
        let is_chunked = match self.stage {
            Stage::Unanswered | Stage::Ended => return false,
            stage => stage == Stage::Chunked,
        };
        let length = exchange.available().min(MAX_WRITE);
        if is_chunked && length > 0 {
            self.bytes.reserve(length + "ffff\r\n\r\n0\r\n\r\n".len());
            let _ = write!(self.bytes, "{length:x}\r\n");
            exchange.take(length, &mut self.bytes);
            self.put(b"\r\n");
        } else {
            exchange.take(length, &mut self.bytes);
        }
        if exchange.is_finished() {
            self.put(if is_chunked { b"0\r\n\r\n" } else { b"" });
            self.stage = Stage::Ended;
        }
        length > 0 || self.stage == Stage::Ended
    }

    /// Writes all that waits. It fails if the client takes nothing for the stall timeout.
    pub(super) fn poll_write(
        &mut self,
        cx: &mut Context<'_>,
        client: &mut Client,
        exchange: &Exchange,
    ) -> Poll<io::Result<()>> {
        while self.poll_try(cx, client)?.is_pending() {
            self.is_counted = true;
            exchange.count_unsent(self.bytes.capacity());
            if self.tries == TRIES {
                return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
            }
            ready!(self.blockage.poll(cx, exchange.stall_timeout() / TRIES));
            self.blockage.clear();
            self.tries += 1;
            client.socket.stop_waiting_for_room();
        }
        if std::mem::take(&mut self.is_counted) {
            exchange.count_unsent(0);
        }
        match exchange.available() {
            // A stream may now be silent for a long time.
            0 => self.bytes = Vec::new(),
            _ => self.bytes.clear(),
        }
        self.sent = 0;
        self.note_progress();
        Poll::Ready(Ok(()))
    }

    fn poll_try(&mut self, cx: &mut Context<'_>, client: &mut Client) -> Poll<io::Result<()>> {
        while self.sent < self.bytes.len() {
            self.sent += ready!(client.poll_send(cx, &[IoSlice::new(&self.bytes[self.sent..])]))?;
            self.note_progress();
        }
        client.poll_flush(cx)
    }

    fn note_progress(&mut self) {
        self.blockage.clear();
        self.tries = 0;
    }

    fn put(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }
}
