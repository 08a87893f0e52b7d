//! Answers any method with the request's body.

use axum::Router;
use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::header::X_CONTENT_TYPE_OPTIONS;
use axum::response::IntoResponse;
use axum::routing::any;

const MAX_BODY: usize = 2 * 1024 * 1024;

/// The body is the client's, so no browser may take it for a page.
async fn echo(body: Bytes) -> impl IntoResponse {
    ([(X_CONTENT_TYPE_OPTIONS, "nosniff")], body)
}

fn main() -> casemate::Result<()> {
    casemate::serve(Router::new().route("/echo", any(echo).layer(DefaultBodyLimit::max(MAX_BODY))))
}
