//! The null service of the OKWS paper: one look-up, and a short page.
//!
//! - Config: `[service.null]` and `[database.main]` in `config/demo.toml`
//! - SQL: `examples/demo/db/`
//! - Template: `examples/demo/null/templates/null.html`, which askama compiles in

use askama::Template;
use axum::Router;
use axum::extract::Query;
use axum::response::Html;
use axum::routing::get;
use casemate::{Db, OrNotFound};

casemate::procedures!(mod db = "../db/procedures");

#[derive(serde::Deserialize)]
struct Lookup {
    id: i64,
}

#[derive(Template)]
#[template(path = "null.html")]
struct Page {
    id: i64,
    row: db::HashOfRow,
}

async fn show(db: Db, Query(Lookup { id }): Query<Lookup>) -> casemate::Result<Html<String>> {
    let row = db::hash_of(&db, id).await?.or_not_found()?;
    Ok(Html(Page { id, row }.render()?))
}

fn main() -> casemate::Result<()> {
    casemate::serve(Router::new().route("/null", get(show)))
}
