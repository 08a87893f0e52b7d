//! One relayed request, as its service sees it. Each part may go to another task or thread.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use casemate_wire::Violation;
use casemate_wire::relay::{Down, MAX_FIELDS, Piece, Request, Response, Stream, Up, WINDOW};

use crate::{Lender, lock};

/// So much of a body that nobody wants is taken and dropped, since many clients read no response
/// until they have sent their whole request.
pub const MAX_SKIPPED: u64 = 1024 * 1024;

pub struct Relayed {
    pub request: Request,
    pub body: Inflow,
    pub reply: Reply,
    pub cancellation: Cancellation,
}

/// The request's body. After a 101 it goes on as the bytes of the new protocol.
pub struct Inflow(Shared);

/// The way to answer. Dropping it before the last piece aborts the stream.
pub struct Reply(Shared);

/// Resolves when the work is to be dropped: the client has gone, or the dispatcher has.
pub struct Cancellation(Shared);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the request was ended before all of it had passed")]
pub struct Cancelled;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the response's headers are {0} bytes, and the limit is {MAX_FIELDS}")]
pub struct FieldsTooLarge(pub usize);

/// How far a request's body has come.
#[derive(Clone, Copy, Debug)]
pub struct Intake {
    pub received: u64,
    pub has_all_arrived: bool,
    pub has_untaken: bool,
    pub was_asked_for: bool,
    /// The last poll found nothing, and nothing has come since.
    pub is_awaited: bool,
    pub last_taken: Option<Instant>,
}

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

impl Inflow {
    /// All that has arrived, which is never nothing; or `None` at the end. The dispatcher is given
    /// credit for it. The first poll asks for a body that the client holds back.
    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Vec<u8>>, Cancelled>> {
        let mut state = lock(&self.0);
        state.was_asked_for = true;
        if std::mem::take(&mut state.may_be_held_back) && !state.has_all_arrived {
            state.say(Up::Continue);
        }
        if !state.arrived.is_empty() {
            state.last_taken = Some(Instant::now());
            Poll::Ready(Ok(Some(state.take())))
        } else if state.has_all_arrived {
            Poll::Ready(Ok(None))
        } else if state.is_cancelled || state.lender.is_none() {
            Poll::Ready(Err(Cancelled))
        } else {
            wait(&mut state.inflow, cx)
        }
    }

    /// [`Inflow::poll_next`]. Cancel-safe.
    pub async fn next(&mut self) -> Result<Option<Vec<u8>>, Cancelled> {
        poll_fn(|cx| self.poll_next(cx)).await
    }

    /// Whether all of it has been taken. A 101 starts it again.
    pub fn has_ended(&self) -> bool {
        let state = lock(&self.0);
        state.has_all_arrived && state.arrived.is_empty()
    }
}

impl Drop for Inflow {
    fn drop(&mut self) {
        let mut state = lock(&self.0);
        (state.skipped, state.inflow) = (Some(0), None);
        if !state.has_all_arrived {
            state.skip();
            wake(&mut state.reply);
        }
    }
}

impl Reply {
    /// Begins the response, once. `first` may be empty, and is at most [`WINDOW`] bytes. After an
    /// error nothing has been said, and another response can be given.
    pub fn respond(&mut self, response: Response, first: Piece) -> Result<(), FieldsTooLarge> {
        if response.fields.0.len() > MAX_FIELDS {
            return Err(FieldsTooLarge(response.fields.0.len()));
        }
        let mut state = lock(&self.0);
        state.may_be_held_back = false;
        state.has_all_arrived &= response.status != 101;
        state.spend(&first);
        state.say(Up::Respond(response, first));
        Ok(())
    }

    /// How many bytes the next piece may have, once that is any.
    pub fn poll_credit(&mut self, cx: &mut Context<'_>) -> Poll<Result<usize, Cancelled>> {
        let mut state = lock(&self.0);
        match state.credit {
            _ if state.is_cancelled => Poll::Ready(Err(Cancelled)),
            0 => wait(&mut state.reply, cx),
            credit => Poll::Ready(Ok(credit)),
        }
    }

    /// [`Reply::poll_credit`]. Cancel-safe.
    pub async fn credit(&mut self) -> Result<usize, Cancelled> {
        poll_fn(|cx| self.poll_credit(cx)).await
    }

    /// Sends a piece that is within the credit. An empty one always is.
    pub fn put(&mut self, piece: Piece) {
        let mut state = lock(&self.0);
        state.spend(&piece);
        state.say(Up::Data(piece));
    }

    /// Sends any number of bytes, as credit comes. Not cancel-safe.
    pub async fn send(&mut self, mut bytes: &[u8], is_last: bool) -> Result<(), Cancelled> {
        if bytes.is_empty() && is_last {
            self.finish();
        }
        while !bytes.is_empty() {
            let part;
            (part, bytes) = bytes.split_at(self.credit().await?.min(bytes.len()));
            self.put(Piece {
                bytes: part.to_vec(),
                is_last: is_last && bytes.is_empty(),
            });
        }
        Ok(())
    }

    /// Ends a response whose bytes have all been sent.
    pub fn finish(&mut self) {
        let (bytes, is_last) = (Vec::new(), true);
        self.put(Piece { bytes, is_last });
    }

    pub fn intake(&self) -> Intake {
        let state = lock(&self.0);
        Intake {
            received: state.received,
            has_all_arrived: state.has_all_arrived,
            was_asked_for: state.was_asked_for,
            has_untaken: !state.arrived.is_empty(),
            is_awaited: state.inflow.is_some(),
            last_taken: state.last_taken,
        }
    }

    /// Ready once the end of the stream would cut nothing off: all of the request's body has
    /// arrived, or nobody holds it.
    pub fn poll_request_settled(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let mut state = lock(&self.0);
        match state.has_all_arrived || state.skipped.is_some() || state.is_cancelled {
            true => Poll::Ready(()),
            false => wait(&mut state.reply, cx),
        }
    }

    /// A filter's verdict, in place of a response: on to the next in the chain.
    pub fn pass(self) {
        lock(&self.0).say(Up::Pass);
    }

    /// A filter's verdict, in place of a response: end the connection without an answer.
    pub fn close(self) {
        lock(&self.0).say(Up::Close);
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        lock(&self.0).say(Up::Abort);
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
