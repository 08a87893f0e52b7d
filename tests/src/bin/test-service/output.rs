//! Each handler puts the request's body in the log, in its own way.

use std::io::Write;

use axum::Router;
use axum::body::Bytes;
use axum::routing::post;

pub(crate) fn routes() -> Router {
    Router::new()
        .route(
            "/{any}/print",
            post(async |text: String| println!("{text}")),
        )
        .route("/{any}/write", post(write))
        .route("/{any}/event", post(event))
        .route("/{any}/span", post(span))
        .route("/{any}/panic", post(panic))
}

/// To standard error, as it is.
async fn write(bytes: Bytes) -> casemate::Result<()> {
    Ok(std::io::stderr().write_all(&bytes)?)
}

async fn event(text: String) {
    tracing::info!("{text}");
}

async fn span(text: String) {
    tracing::info_span!("order", number = 7).in_scope(|| {
        tracing::debug!("in detail: {text}");
        tracing::warn!(items = 3, "{text}");
    });
}

async fn panic(text: String) {
    panic!("{text}");
}
