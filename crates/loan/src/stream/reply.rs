//! A relayed request's response.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use casemate_wire::budget::Held;
use casemate_wire::relay::{MAX_FIELDS, Piece, Response, Up};

use super::{Cancelled, Shared, wait};
use crate::{Lender, lock};

/// The way to answer. Dropping it before the last piece aborts the stream.
pub struct Reply(pub(super) Shared);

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

impl Reply {
    /// Begins the response, once. `first` may be empty, and is at most a window of bytes. After an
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

    /// The dispatcher, and its name for the request, until the stream has ended.
    pub fn holder(&self) -> Option<(Arc<Lender>, Held)> {
        let state = lock(&self.0);
        Some((state.lender.clone()?, Held::Stream(state.stream)))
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
