//! How a handler, or a whole service, fails.

use std::fmt;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use crate::identity::Refusal;
use crate::{DbError, DbErrorKind};

/// The result of a handler, or of `main`.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure that can be a response.
///
/// `?` makes one from any error. The error is logged, and the client is told only "500 Internal
/// Server Error", or the status that [`DbErrorKind`] gives for a failed call.
pub struct Error(Kind);

enum Kind {
    Answer(StatusCode, String),
    Failure(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// An error whose message is meant for the client, who gets it as plain text.
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self(Kind::Answer(status, message.into()))
    }
}

impl<E: std::error::Error + Send + Sync + 'static> From<E> for Error {
    fn from(error: E) -> Self {
        Self(Kind::Failure(Box::new(error)))
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let error = match &self.0 {
            Kind::Answer(status, message) => return (*status, message.clone()).into_response(),
            Kind::Failure(error) => error,
        };
        let call = error.downcast_ref::<DbError>();
        if let Some(refusal) = call.map_or(error.downcast_ref::<Refusal>(), DbError::refusal) {
            // Every visitor who is not signed in causes one, and the access log has it.
            tracing::debug!("{self}");
            return refusal.response();
        }
        let status = call.map_or(StatusCode::INTERNAL_SERVER_ERROR, |call| {
            status(call.kind())
        });
        match status.is_server_error() {
            true => tracing::error!("{self}"),
            false => tracing::warn!("{self}"),
        }
        bare(status)
    }
}

fn status(kind: DbErrorKind) -> StatusCode {
    use DbErrorKind::*;
    match kind {
        InvalidArgument => StatusCode::BAD_REQUEST,
        Unauthenticated => StatusCode::UNAUTHORIZED,
        RateLimited => StatusCode::TOO_MANY_REQUESTS,
        Conflict | Timeout | Unavailable | Overloaded => StatusCode::SERVICE_UNAVAILABLE,
        // Clients and balancers repeat a request after a 503, and this one may have taken effect.
        OutcomeUnknown => StatusCode::INTERNAL_SERVER_ERROR,
        Unique | ForeignKey | Check | NoRow | Aborted | Denied | Other => {
            StatusCode::INTERNAL_SERVER_ERROR
        }
    }
}

/// A response that says no more than its status.
pub(crate) fn bare(status: StatusCode) -> Response {
    (status, format!("{status}\n")).into_response()
}

/// The error, and then each of its causes.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::Answer(_, message) => f.write_str(message.trim_end()),
            Kind::Failure(error) => {
                write!(f, "{error}")?;
                let mut causes = std::iter::successors(error.source(), |cause| cause.source());
                causes.try_for_each(|cause| write!(f, "\ncaused by: {cause}"))
            }
        }
    }
}

/// The same as `Display`, because this is what is printed when `main` returns an error.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Turns a missing value into "404 Not Found".
pub trait OrNotFound<T> {
    /// The value, or an error that answers 404.
    fn or_not_found(self) -> Result<T>;
}

impl<T> OrNotFound<T> for Option<T> {
    fn or_not_found(self) -> Result<T> {
        self.ok_or_else(|| Error::new(StatusCode::NOT_FOUND, "404 Not Found\n"))
    }
}
