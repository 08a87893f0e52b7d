//! Reads and writes the table of notes.

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use casemate::{Db, OrNotFound};

casemate::procedures!(pub(crate) mod db = "db/procedures");

pub(crate) fn routes() -> Router {
    Router::new().route("/{any}/notes/{id}", get(read).post(add))
}

/// Nothing is awaited between the event and the call, so once the one is logged, the other is made.
async fn read(db: Db, Path((_, id)): Path<(String, i64)>) -> casemate::Result<String> {
    tracing::info!("looking up note {id}");
    Ok(db::note(&db, id).await?.or_not_found()?.body)
}

async fn add(db: Db, Path((_, id)): Path<(String, i64)>, body: String) -> casemate::Result<()> {
    db::add_note(&db, id, &body).await?;
    Ok(())
}
