//! Holds a response to its bandwidth. The owner of the exchange sees only what may be sent, so to it
//! a limit is a service that is slow, and none of its clocks for the client runs.

use std::task::Waker;

use super::Exchange;
use crate::bandwidth::Pace;
use crate::relay::response::ResponseHead;

/// About what a status line and the dispatcher's own fields take.
const FRAMING: usize = 64;

impl Exchange {
    /// Whether a limit is keeping some of the response from the client.
    pub(crate) fn is_paced_now(&self) -> bool {
        self.pace.as_ref().is_some_and(Pace::is_holding)
    }

    /// The most bytes of the body that its limits allow now.
    pub(super) fn allowed(&self) -> usize {
        self.pace.as_ref().map_or(usize::MAX, Pace::allowed)
    }

    pub(super) fn spend(&mut self, bytes: usize) {
        if let Some(pace) = &mut self.pace {
            pace.spend(bytes);
        }
    }

    /// Whether the head may be sent now. It is paid for as a body is, or a service could put its
    /// bytes in the fields.
    pub(super) fn pay_for(&mut self, head: &ResponseHead, request: &[u8], waker: &Waker) -> bool {
        if self.pace.is_none() {
            self.pace = self.reception.pace(request, self.chain.origin);
        }
        let size = FRAMING + head.fields.as_bytes().len();
        self.offer(size, waker);
        if self.allowed() < size {
            self.clock.pause();
            return false;
        }
        self.spend(size);
        true
    }

    /// Asks to send all of the body that has come, after a head of so many bytes.
    pub(super) fn offer(&mut self, head: usize, waker: &Waker) {
        let Some(slot) = self.pace.as_ref().and(self.slot()).cloned() else {
            return;
        };
        let unspent = head + slot.inflow().bytes.len();
        if let Some(pace) = &mut self.pace {
            pace.offer(unspent, waker);
            slot.note_paced(pace.is_holding());
        }
    }
}
