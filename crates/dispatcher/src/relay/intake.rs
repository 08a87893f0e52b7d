//! What an HTTP/1 client sends after a head: the body, and after a 101 the new protocol's bytes.

use std::io;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use casemate_route::{BadChunk, BodyScanner, Head};
use casemate_wire::patience::{MAX_SKIPPED, Parting, READ_AHEAD};

use super::Exchange;
use crate::client::Client;

/// So much room is kept for the next request.
const SPARE: usize = 4096;

pub(super) struct Intake {
    /// How much of `unread` is the head. It stays until the response begins.
    head: usize,
    body: BodyScanner,
    /// The client may be waiting for `100 Continue`.
    pub is_held_back: bool,
    /// None of the body has been taken out of `unread`.
    pub is_untouched: bool,
    pub is_tunnel: bool,
    /// The client has closed its sending side.
    has_finished: bool,
    parting: Parting,
    skipped: u64,
}

impl Intake {
    pub(super) fn new(head: &Head<'_>) -> Self {
        Self {
            head: head.length,
            body: head.body,
            is_held_back: head.expects_continue,
            is_untouched: true,
            is_tunnel: false,
            has_finished: false,
            parting: Parting::default(),
            skipped: 0,
        }
    }

    pub(super) fn is_done(&self) -> bool {
        self.body.is_done()
    }

    /// Whether the rest of the body can be expected to come, and is little enough to drop.
    pub(super) fn can_be_skipped(&self) -> bool {
        let length = self.skipped.saturating_add(self.body.known_rest());
        self.is_done() || !(self.is_held_back || length > MAX_SKIPPED)
    }

    /// Once the client has closed its sending side: how long there may be nothing to write to it.
    pub(super) fn patience(&mut self) -> Option<Duration> {
        // A tunnel's service is told of the close, and may have more to say.
        if self.is_tunnel {
            self.parting.hear();
        }
        self.parting.patience(self.has_finished, Instant::now)
    }

    /// Whether it closed so long after its request that it is no longer waiting.
    pub(super) fn seems_gone(&self) -> bool {
        self.parting.seems_gone()
    }

    /// Nothing, once the response has begun.
    pub(super) fn head<'a>(&self, unread: &'a [u8]) -> &'a [u8] {
        unread[..self.head].trim_ascii_start()
    }

    pub(super) fn drop_head(&mut self, unread: &mut Vec<u8>) {
        unread.drain(..std::mem::take(&mut self.head));
        // The response may last, and a large head's memory is no longer counted.
        unread.shrink_to(SPARE);
    }

    /// Tells whether anything came. It reads past the request too, to learn if the client leaves.
    pub(super) fn read(&mut self, cx: &mut Context<'_>, client: &mut Client) -> io::Result<bool> {
        if self.has_finished {
            return Ok(false);
        }
        if client.unread.len() - self.head >= READ_AHEAD {
            self.parting.hear();
            return Ok(false);
        }
        let Poll::Ready(length) = client.poll_receive(cx)? else {
            return Ok(false);
        };
        match length {
            0 => self.has_finished = true,
            _ => self.parting.hear(),
        }
        Ok(true)
    }

    /// Passes on what the exchange has room for, and tells whether that was anything.
    pub(super) fn pass(
        &mut self,
        unread: &mut Vec<u8>,
        exchange: &mut Exchange,
    ) -> Result<bool, BadChunk> {
        if self.is_tunnel {
            return Ok(self.pass_raw(unread, exchange));
        }
        if self.is_done() {
            return Ok(false);
        }
        self.is_held_back &= unread.len() == self.head;
        if !exchange.wants_body() {
            return Ok(self.skip(unread));
        }
        let (room, rest) = (exchange.room(), &unread[self.head..]);
        if room == 0 {
            return Ok(false);
        }
        if rest.is_empty() {
            return if self.has_finished {
                Err(BadChunk)
            } else {
                Ok(false)
            };
        }
        self.is_untouched = false;
        let used = (self.body).decode(rest, room, |content| exchange.send(content, false))?;
        exchange.send(&[], self.is_done());
        unread.drain(self.head..self.head + used);
        Ok(true)
    }

    fn pass_raw(&mut self, unread: &mut Vec<u8>, exchange: &mut Exchange) -> bool {
        let length = unread.len().min(exchange.room());
        exchange.send(
            &unread[..length],
            self.has_finished && length == unread.len(),
        );
        unread.drain(..length);
        if unread.is_empty() {
            // Most tunnels are silent most of the time.
            *unread = Vec::new();
        }
        length > 0
    }

    /// Drops what `unread` has of the body, and tells whether that was anything.
    pub(super) fn skip(&mut self, unread: &mut Vec<u8>) -> bool {
        if self.skipped > MAX_SKIPPED || unread.len() == self.head {
            return false;
        }
        self.is_held_back = false;
        match self.body.scan(&unread[self.head..]) {
            Ok(used) => {
                self.skipped += used as u64;
                unread.drain(self.head..self.head + used);
            }
            // Its end will never be found, so nothing after it is a request.
            Err(BadChunk) => self.skipped = u64::MAX,
        }
        true
    }
}
