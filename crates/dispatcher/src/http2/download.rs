//! A response's body. It is taken from the relay only as the client's window allows.

use std::cell::Cell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Buf;
use h2::SendStream;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, Sleep, sleep};
use tokio_util::sync::PollSemaphore;

use super::shared::Shared;
use super::stream::Failure;
use crate::relay::Exchange;
use crate::tally::Share;

/// The most that a stream hands to h2 at once.
const MAX_PIECE: usize = 32 * 1024;
/// A piece up to this size needs no turn.
const SMALL_PIECE: usize = 2048;
/// Streams that wait for a window ask for this much between them, so that each one's turn comes soon.
const ROUND: usize = 64 * 1024;

/// The least and the most time between looks at a clock that may be standing still.
const LOOKS: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(60));

/// Bytes that tell their stream when h2 has written them. So a stream lasts, and is timed, until its
/// last byte has left h2.
pub(super) struct Piece {
    bytes: Vec<u8>,
    written: usize,
    progress: Rc<Progress>,
    _turn: Option<OwnedSemaphorePermit>,
}

struct Progress {
    /// Since the stream last looked.
    written: Cell<usize>,
    waker: Waker,
}

impl Buf for Piece {
    fn remaining(&self) -> usize {
        self.chunk().len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes[self.written..]
    }

    fn advance(&mut self, length: usize) {
        self.written += length;
        self.progress.written.update(|written| written + length);
        self.progress.waker.wake_by_ref();
    }
}

pub(super) enum Source<'a> {
    Relay(&'a mut Exchange),
    /// What is left of a refusal.
    Own(&'a [u8]),
}

impl Source<'_> {
    /// The relay counts its own.
    pub(super) fn held(&self) -> usize {
        match self {
            Self::Relay(_) => 0,
            Self::Own(rest) => rest.len(),
        }
    }

    fn available(&self) -> usize {
        match self {
            Self::Relay(exchange) => exchange.available(),
            Self::Own(rest) => rest.len(),
        }
    }

    fn is_finished(&self) -> bool {
        match self {
            Self::Relay(exchange) => exchange.is_finished(),
            Self::Own(rest) => rest.is_empty(),
        }
    }

    fn take(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(length);
        match self {
            Self::Relay(exchange) => exchange.take(length, &mut bytes),
            Self::Own(rest) => bytes.extend(rest.split_off(..length).unwrap_or_default()),
        }
        bytes
    }
}

pub(super) struct Download {
    /// It fails once h2 has written what it was given.
    pub is_cut: bool,
    stream: SendStream<Piece>,
    shared: Rc<Shared>,
    /// While it waits for a turn.
    turns: Option<PollSemaphore>,
    progress: Rc<Progress>,
    /// Of the piece that h2 has.
    unwritten: usize,
    has_ended: bool,
    /// By [`Shared::time_with_room`]: since when bytes have waited, with none taken.
    still_since: Option<Duration>,
    /// The bytes that the seat counts as waiting for the client.
    withheld: usize,
    /// While it waits for a window.
    starved: Option<Share>,
    timer: Option<Pin<Box<Sleep>>>,
}

impl Drop for Download {
    fn drop(&mut self) {
        self.withhold(0);
    }
}

impl Download {
    /// It must be polled by the task that `waker` wakes.
    pub(super) fn new(stream: SendStream<Piece>, shared: Rc<Shared>, waker: Waker) -> Self {
        let written = Cell::new(0);
        Self {
            is_cut: false,
            stream,
            turns: None,
            shared,
            progress: Rc::new(Progress { written, waker }),
            unwritten: 0,
            has_ended: false,
            still_since: None,
            withheld: 0,
            starved: None,
            timer: None,
        }
    }

    /// Takes note of what h2 has written. Call it before each poll.
    pub(super) fn is_done(&mut self) -> bool {
        if let written @ 1.. = self.progress.written.take() {
            self.unwritten -= written;
            self.still_since = None;
        }
        self.has_ended && self.unwritten == 0
    }

    /// Ready only with a failure.
    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        source: &mut Source<'_>,
    ) -> Poll<Result<(), Failure>> {
        if self.stream.poll_reset(cx).is_ready() {
            return Poll::Ready(Err(Failure::Reset));
        }
        if self.unwritten == 0 {
            if self.is_cut {
                return Poll::Ready(Err(Failure::Cut));
            }
            if source.available() == 0 && !source.is_finished() {
                self.withhold(0);
                return Poll::Pending;
            }
            if self.poll_send(cx, source)?.is_ready() {
                // The connection's task runs first, and usually writes it, so no timer is set.
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
        }
        self.withhold(self.unwritten + source.available());
        let stall = match source {
            Source::Relay(exchange) => exchange.stall_timeout(),
            Source::Own(_) => self.shared.reception.routing().settings.head_timeout,
        };
        self.poll_late(cx, stall).map(|()| Err(Failure::Late))
    }

    fn poll_send(
        &mut self,
        cx: &mut Context<'_>,
        source: &mut Source<'_>,
    ) -> Poll<Result<(), Failure>> {
        self.starved = None;
        // Unless it is put back, it gives up its place in the line, and any turn that it was given.
        let turns = self.turns.take();
        let share = (ROUND / (self.shared.starved.get() + 1)).clamp(SMALL_PIECE, MAX_PIECE);
        let wanted = source.available().min(share);
        self.stream.reserve_capacity(wanted);
        while wanted > 0 && self.stream.capacity() == 0 {
            let Poll::Ready(capacity) = self.stream.poll_capacity(cx) else {
                self.starved = Some(self.shared.starved.add(1));
                return Poll::Pending;
            };
            capacity.ok_or(Failure::Reset)??;
        }
        let length = wanted.min(self.stream.capacity());
        let turn = match length > SMALL_PIECE {
            true => {
                let mut turns =
                    turns.unwrap_or_else(|| PollSemaphore::new(self.shared.turns.clone()));
                let Poll::Ready(turn) = turns.poll_acquire(cx) else {
                    self.turns = Some(turns);
                    return Poll::Pending;
                };
                turn
            }
            false => None,
        };
        let piece = Piece {
            bytes: source.take(length),
            written: 0,
            progress: self.progress.clone(),
            _turn: turn,
        };
        (self.unwritten, self.has_ended) = (length, source.is_finished());
        Poll::Ready(Ok(self.stream.send_data(piece, self.has_ended)?))
    }

    /// The kernel knows nothing of bytes that wait for a window. Told of them, the sweep for slow
    /// readers judges the connection as it does any other.
    fn withhold(&mut self, bytes: usize) {
        let before = std::mem::replace(&mut self.withheld, bytes);
        if before != bytes {
            self.shared.seat.withhold(before, bytes);
        }
    }

    /// For while bytes wait. Ready when the client has taken none for so long.
    fn poll_late(&mut self, cx: &mut Context<'_>, limit: Duration) -> Poll<()> {
        loop {
            let now = self.shared.time_with_room();
            let still = now.saturating_sub(*self.still_since.get_or_insert(now));
            if still >= limit {
                return Poll::Ready(());
            }
            let wait = (limit - still).clamp(LOOKS.0, LOOKS.1);
            let timer = self.timer.get_or_insert_with(|| Box::pin(sleep(wait)));
            timer.as_mut().reset(Instant::now() + wait);
            ready!(timer.as_mut().poll(cx));
        }
    }
}
