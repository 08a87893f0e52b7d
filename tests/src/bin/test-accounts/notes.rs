//! No handler here looks at the identity, so only the proxy protects the rows.

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use casemate::{Db, Result};

use crate::db;

pub(crate) fn routes() -> Router {
    Router::new()
        .route("/{any}/notes", get(own).post(add))
        .route("/{any}/notes/{which}", get(others))
}

async fn own(db: Db) -> Result<String> {
    Ok(titles(db::my_notes(&db).await?))
}

async fn others(db: Db, Path((_, which)): Path<(String, String)>) -> Result<String> {
    Ok(titles(match &*which {
        "org" => db::org_notes(&db).await?,
        "in-transaction" => db::my_notes(&db.transaction()).await?,
        _ => db::visible_notes(&db).await?,
    }))
}

async fn add(db: Db, title: String) -> Result<()> {
    db::add_note(&db, &title, title.starts_with("public")).await?;
    Ok(())
}

fn titles(notes: Vec<db::Note>) -> String {
    let titles: Vec<_> = notes.into_iter().map(|note| note.title).collect();
    titles.join(" ")
}
