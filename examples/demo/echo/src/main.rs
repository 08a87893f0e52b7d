//! Answers any method with the request's body.
//!
//! Its config, with the limit on that body, is `[service.echo]` in `config/demo.toml`.

use casemate::axum::body::Bytes;
use casemate::axum::http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use casemate::axum::response::IntoResponse;
use casemate::axum::{Router, routing::any};

async fn echo(body: Bytes) -> impl IntoResponse {
    // The body is the client's, so no browser may take it for a page. With no body, following a
    // link should not download an empty file.
    let kind = match body.is_empty() {
        true => "text/plain",
        false => "application/octet-stream",
    };
    (
        [(CONTENT_TYPE, kind), (X_CONTENT_TYPE_OPTIONS, "nosniff")],
        body,
    )
}

fn main() -> casemate::Result<()> {
    casemate::serve(Router::new().route("/echo", any(echo)))
}
