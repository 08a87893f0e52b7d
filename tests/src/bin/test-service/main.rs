//! The service that the tests run, under many names. It says which in `x-service` on each response,
//! and gives its `VERSION` variable in `x-version`.
//!
//! Its handlers are at `/ANY/NAME`, so they are reached under any route of one segment. Every other
//! request is answered with a description of itself.
//!
//! - `bodies`: whole requests and responses.
//! - `streams`: responses that do not end, and WebSockets.
//! - `notes`: the database.
//! - `output`: printing, events and panics.
//! - `faults`: what a service should not do.
//! - `system`: the `unsafe` that this takes.

mod bodies;
mod faults;
mod notes;
mod output;
mod streams;
mod system;

use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use casemate_wire::control::MARKER;

fn main() -> casemate::Result<()> {
    if faults::is_child() {
        faults::outstay();
        return Ok(());
    }
    faults::stumble()?;
    let version = std::env::var("VERSION").unwrap_or_default();
    let member = std::env::var(MARKER).unwrap_or_default();
    let name = member.trim_start_matches("service.").to_owned();
    let sign = move |response: Response| {
        let fields = [("x-service", name.clone()), ("x-version", version.clone())];
        std::future::ready((fields, response).into_response())
    };
    let router = bodies::routes()
        .merge(streams::routes())
        .merge(notes::routes())
        .merge(output::routes())
        .merge(faults::routes())
        .fallback(bodies::describe);
    casemate::serve(router.layer(map_response(sign)))
}
