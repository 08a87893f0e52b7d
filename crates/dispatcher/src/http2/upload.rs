//! A request's body. The client's window opens only as the relay takes it.

use std::collections::VecDeque;
use std::task::{Context, Poll};

use h2::RecvStream;

use crate::relay::{Event, Exchange};

pub(super) struct Upload {
    stream: RecvStream,
    /// Taken from h2 as soon as it comes, so that it can be counted. The window bounds it.
    waiting: VecDeque<u8>,
    has_ended: bool,
}

impl Upload {
    pub(super) fn new(stream: RecvStream) -> Self {
        Self {
            has_ended: stream.is_end_stream(),
            waiting: VecDeque::new(),
            stream,
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.has_ended
    }

    pub(super) fn held(&self) -> usize {
        self.waiting.capacity()
    }

    /// h2 holds a body to its stated length. Trailers are dropped, as they are for HTTP/1.
    pub(super) fn gather(&mut self, cx: &mut Context<'_>) -> Result<(), h2::Error> {
        while !self.has_ended
            && let Poll::Ready(piece) = self.stream.poll_data(cx)
        {
            match piece.transpose()? {
                Some(piece) => self.waiting.extend(&piece[..]),
                None => self.has_ended = true,
            }
        }
        Ok(())
    }

    /// Gives the exchange all that it has room for, and polls it.
    pub(super) fn poll_exchange(
        &mut self,
        cx: &mut Context<'_>,
        exchange: &mut Exchange,
        head: &[u8],
    ) -> Poll<Event> {
        self.pass(exchange);
        loop {
            let event = exchange.poll_event(cx, head);
            // That may have made room.
            if event.is_ready() || !self.pass(exchange) {
                return event;
            }
        }
    }

    /// Tells whether it sent any.
    fn pass(&mut self, exchange: &mut Exchange) -> bool {
        if !exchange.wants_body() {
            self.discard();
            return false;
        }
        let (front, _) = self.waiting.as_slices();
        let length = front.len().min(exchange.room());
        let is_last = self.has_ended && length == self.waiting.len();
        exchange.send(&front[..length], is_last);
        self.release(length);
        length > 0 || is_last
    }

    /// A client may finish sending before it reads, even what nobody wants.
    pub(super) fn discard(&mut self) {
        self.release(self.waiting.len());
    }

    fn release(&mut self, length: usize) {
        if length > 0 {
            self.waiting.drain(..length);
            if self.waiting.is_empty() {
                self.waiting = VecDeque::new();
            }
            // It fails only for more than has come.
            let _ = self.stream.flow_control().release_capacity(length);
        }
    }
}
