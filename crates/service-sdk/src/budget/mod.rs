//! Holds requests to their service's budgets.
//!
//! - `choice`: which budgets cover a request.
//! - `guard`: holds one request to those, and cancels it.
//! - `notice`: what the log says of an overrun.
//! - `sentry`: the thread that ends the process, for work that will not yield.

mod choice;
mod guard;
mod notice;
pub(crate) mod sentry;

use axum::http::StatusCode;
use axum::response::Response;
use casemate_wire::budget::Measure;

pub(crate) use choice::Budgets;
pub(crate) use guard::{Guard, Holder, Listener};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the request was cancelled for passing its `{}` budget", .measure.key())]
pub(crate) struct Overspent {
    measure: Measure,
    pub demotes: bool,
}

impl Overspent {
    /// Never 503: clients and balancers repeat a request after that.
    pub(crate) fn response(self) -> Response {
        crate::error::bare(match self.measure {
            Measure::Cpu | Measure::Time => StatusCode::GATEWAY_TIMEOUT,
            Measure::DatabaseCalls | Measure::ResponseSize => StatusCode::INTERNAL_SERVER_ERROR,
        })
    }
}
