//! Calls between services.
//!
//! - `client`: makes one. `response` is what it gives, and `error` says why it failed.
//! - `line`: the channel to the switchboard. `transport` is its I/O.
//! - `caller`: the callee's side.

mod caller;
mod client;
mod error;
mod line;
mod response;
mod transport;

pub use caller::Caller;
pub(crate) use caller::within_call;
pub use client::{Client, client};
pub use error::{CallError, CallErrorKind};
pub(crate) use line::Line;
pub use response::CallResponse;
#[cfg(feature = "testing")]
pub(crate) use transport::Transport;
