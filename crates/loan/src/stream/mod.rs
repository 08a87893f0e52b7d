//! One relayed request, as its service sees it. Each part may go to another task or thread.
//!
//! - `inflow`: the request's body.
//! - `reply`: the response.

mod inflow;
mod reply;

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use casemate_wire::Violation;
use casemate_wire::patience::MAX_SKIPPED;
use casemate_wire::relay::{Down, Piece, Request, Stream, Up, WINDOW};

use crate::{Lender, lock};
pub use inflow::Inflow;
pub use reply::{FieldsTooLarge, Intake, Reply};

pub struct Relayed {
    pub request: Request,
    pub body: Inflow,
    pub reply: Reply,
    pub cancellation: Cancellation,
}

/// Resolves when the work is to be dropped: the client has gone, or the dispatcher has.
pub struct Cancellation(Shared);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the request was ended before all of it had passed")]
pub struct Cancelled;

pub(crate) type Shared = Arc<Mutex<State>>;

pub(crate) struct State {
    stream: Stream,
    /// Gone once the stream has ended, so that nothing more is said of it.
    lender: Option<Arc<Lender>>,
    /// Of the request's body, and not yet taken.
    arrived: Vec<u8>,
    has_all_arrived: bool,
    received: u64,
    last_taken: Option<Instant>,
    was_asked_for: bool,
    /// The client has been sent neither `100 Continue` nor a response.
    may_be_held_back: bool,
    /// How much has been dropped, once there is no [`Inflow`].
    skipped: Option<u64>,
    credit: usize,
    is_cancelled: bool,
    /// One for each part.
    inflow: Option<Waker>,
    reply: Option<Waker>,
    cancellation: Option<Waker>,
}

impl Relayed {
    pub(crate) fn new(stream: Stream, request: Request, lender: Arc<Lender>) -> (Self, Shared) {
        let shared = Arc::new(Mutex::new(State {
            stream,
            lender: Some(lender),
            arrived: Vec::new(),
            has_all_arrived: !request.has_body,
            received: 0,
            last_taken: None,
            was_asked_for: false,
            may_be_held_back: request.has_body,
            skipped: None,
            credit: WINDOW,
            is_cancelled: false,
            inflow: None,
            reply: None,
            cancellation: None,
        }));
        let relayed = Self {
            request,
            body: Inflow(shared.clone()),
            reply: Reply(shared.clone()),
            cancellation: Cancellation(shared.clone()),
        };
        (relayed, shared)
    }
}

impl State {
    pub(crate) fn receive(&mut self, frame: Down) -> Result<(), Violation> {
        match frame {
            Down::Open(_) => return Err(Violation::Rule("it opened a stream twice")),
            Down::Data(piece) if self.arrived.len() + piece.bytes.len() > WINDOW => {
                return Err(Violation::Rule("it sent more than it had credit for"));
            }
            Down::Data(piece) => {
                self.received += piece.bytes.len() as u64;
                match self.arrived.is_empty() {
                    true => self.arrived = piece.bytes,
                    false => self.arrived.extend_from_slice(&piece.bytes),
                }
                self.has_all_arrived = piece.is_last;
                self.skip();
                wake(&mut self.inflow);
                if piece.is_last {
                    wake(&mut self.reply);
                }
            }
            Down::Credit(bytes) => {
                self.credit = WINDOW.min(self.credit + bytes as usize);
                wake(&mut self.reply);
            }
            Down::Cancel => self.cancel(),
        }
        Ok(())
    }

    pub(crate) fn cancel(&mut self) {
        self.is_cancelled = true;
        wake(&mut self.inflow);
        wake(&mut self.reply);
        wake(&mut self.cancellation);
    }

    fn take(&mut self) -> Vec<u8> {
        let bytes = std::mem::take(&mut self.arrived);
        if !self.has_all_arrived && !bytes.is_empty() {
            self.say(Up::Credit(bytes.len() as u32));
        }
        bytes
    }

    fn skip(&mut self) {
        if let Some(skipped @ ..MAX_SKIPPED) = self.skipped {
            self.skipped = Some(skipped + self.take().len() as u64);
        }
    }

    fn spend(&mut self, piece: &Piece) {
        let left = self.credit.checked_sub(piece.bytes.len());
        self.credit = left.expect("a piece is no larger than the credit");
    }

    fn say(&mut self, frame: Up) {
        let Some(lender) = &self.lender else { return };
        let is_last = frame.ends_stream();
        lender.say(self.stream, frame);
        if is_last {
            self.lender = None;
            wake(&mut self.inflow);
        }
    }
}

impl Future for Cancellation {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let mut state = lock(&self.0);
        match state.is_cancelled {
            true => Poll::Ready(()),
            false => wait(&mut state.cancellation, cx),
        }
    }
}

fn wait<T>(waker: &mut Option<Waker>, cx: &Context<'_>) -> Poll<T> {
    match waker {
        Some(waker) => waker.clone_from(cx.waker()),
        None => *waker = Some(cx.waker().clone()),
    }
    Poll::Pending
}

fn wake(waker: &mut Option<Waker>) {
    if let Some(waker) = waker.take() {
        waker.wake();
    }
}
