//! What the services that render pages have in common.

use casemate::PlainError;
use casemate::axum::Router;
use casemate::axum::http::StatusCode;
use casemate::axum::http::header::CONTENT_SECURITY_POLICY;
use casemate::axum::middleware::map_response;
use casemate::axum::response::{Html, IntoResponse, Redirect, Response};

/// The pages have no scripts, so none may run, even if a template's escaping slips.
const POLICY: &str =
    "default-src 'self'; script-src 'none'; form-action 'self'; frame-ancestors 'none'";

/// Serves `routes` to browsers.
pub fn site(routes: Router) -> Router {
    let protect = async |page: Response| ([(CONTENT_SECURITY_POLICY, POLICY)], page);
    casemate::map_errors(routes, |error| Some(reword(error))).layer(map_response(protect))
}

fn reword(error: PlainError) -> Response {
    match error.status {
        StatusCode::UNAUTHORIZED => {
            Redirect::to(&format!("/sign-in?next={}", error.uri.path())).into_response()
        }
        // With no text of its own, it gets the site's error page.
        status => status.into_response(),
    }
}

/// The answer to a form that must be corrected.
pub fn again(form: Html<String>) -> Response {
    (StatusCode::UNPROCESSABLE_ENTITY, form).into_response()
}
