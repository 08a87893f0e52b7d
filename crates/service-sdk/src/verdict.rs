//! What a filter decides.

use axum::http::{Extensions, StatusCode};
use axum::response::{IntoResponse, Response};

/// What a filter does with a request that it does not answer itself.
///
/// A filter is a service that a listener names in `filters`. It is sent the head of each request
/// before the request's own service is, and never the body. Any response other than a verdict goes
/// to the client, and the request goes no further. So an error, a panic, or a path that the
/// filter's router lacks all refuse the request.
///
/// ```no_run
/// use casemate::Verdict;
/// use casemate::axum::Router;
/// use casemate::axum::http::{HeaderMap, StatusCode};
///
/// async fn vet(headers: HeaderMap) -> Result<Verdict, StatusCode> {
///     match headers.get("user-agent") {
///         Some(agent) if agent == "scraper" => Ok(Verdict::Close),
///         Some(_) => Ok(Verdict::Pass),
///         None => Err(StatusCode::FORBIDDEN),
///     }
/// }
///
/// fn main() -> casemate::Result<()> {
///     casemate::serve(Router::new().fallback(vet))
/// }
/// ```
///
/// Middleware sees a verdict as a response with the status 100. Headers that are added to it go
/// nowhere, and with any other status it is an answer. From a service that was not asked for a
/// verdict, it is a 500, and is logged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use = "nothing is decided until the handler returns it"]
pub enum Verdict {
    /// Sends the request on, unchanged: to the next filter, or else to its service.
    Pass,
    /// Ends the client's connection without an answer.
    Close,
}

/// No client can be sent this as an answer, so a verdict that middleware has lost fails closed.
const STATUS: StatusCode = StatusCode::CONTINUE;

/// Private, so that only [`IntoResponse`] makes a response a verdict.
#[derive(Clone)]
struct Given(Verdict);

impl Verdict {
    pub(crate) fn of(status: StatusCode, extensions: &Extensions) -> Option<Self> {
        let given = (status == STATUS).then(|| extensions.get::<Given>());
        Some(given??.0)
    }
}

impl IntoResponse for Verdict {
    fn into_response(self) -> Response {
        let mut response = STATUS.into_response();
        response.extensions_mut().insert(Given(self));
        response
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_verdict_that_is_given_a_status_is_an_answer() {
        let of = |response: Response| Verdict::of(response.status(), response.extensions());
        assert_eq!(of(Verdict::Pass.into_response()), Some(Verdict::Pass));
        assert_eq!(
            of((StatusCode::FORBIDDEN, Verdict::Pass).into_response()),
            None
        );
        assert_eq!(of(STATUS.into_response()), None);
    }
}
