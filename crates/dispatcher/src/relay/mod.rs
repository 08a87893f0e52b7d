//! Relay: the dispatcher keeps the socket, and forwards single requests.
//!
//! - `exchange`: one request and its response, for either version of HTTP. It has a `chain`, which
//!   picks the next filter or the service, and a `clock` for the request's body.
//! - `http1`: an exchange on an HTTP/1 connection. `intake` reads, and `output` writes.
//! - `streams`: the requests that one process has, for its link.
//! - `slot`: one of them, between the two. `inflow` holds the service to the protocol, and
//!   `response` checks its head.
//! - `backlog`: bounds what waits for slow clients and slow services.

mod backlog;
mod chain;
mod clock;
mod exchange;
mod http1;
mod inflow;
mod intake;
mod output;
mod response;
mod slot;
mod streams;
#[cfg(test)]
mod tests;

pub(crate) use self::chain::Carrier;
pub(crate) use self::exchange::{Event, Exchange};
pub(crate) use self::http1::{Trip, serve};
pub(crate) use self::response::ResponseHead;
pub(crate) use self::streams::{Openings, Streams};
use crate::decision::Decision;
use crate::refusal::Refusal;

/// What becomes of an HTTP/1 connection after [`serve`].
pub(crate) enum Next {
    /// The request has been answered and taken out of `unread`, and the sequence has moved on.
    Request,
    /// The filters have passed the request, which is still in `unread`, and its service takes loans.
    Lend(Box<Decision>),
    /// Nothing of a response has been sent, and `unread` begins with the request's head. If
    /// `may_keep_alive`, it is as it came.
    Refuse {
        refusal: Refusal,
        may_keep_alive: bool,
    },
    Close,
    Linger,
    /// Nothing else would tell the client that its response was cut short.
    Reset,
}
