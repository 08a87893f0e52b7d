//! A relayed request's body.

use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::Instant;

use casemate_wire::relay::Up;

use super::{Cancelled, Shared, wait, wake};
use crate::lock;

/// The request's body. After a 101 it goes on as the bytes of the new protocol.
pub struct Inflow(pub(super) Shared);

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
