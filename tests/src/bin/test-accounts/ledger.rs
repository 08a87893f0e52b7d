//! Each transfer moves one cent, and is recorded under its number.

use axum::extract::Path;
use axum::routing::{get, post};
use axum::{Json, Router};
use casemate::{Db, DbError, DbErrorKind, Result};

use crate::db;

pub(crate) fn routes() -> Router {
    Router::new()
        .route("/{any}/balances", get(balances))
        .route("/{any}/transfers", get(transfers))
        .route("/{any}/transfers/{id}", post(transfer))
}

/// Nothing is awaited between the event and the call, so once the one is logged, the other is made.
async fn balances(db: Db) -> Result<Json<Vec<i64>>> {
    tracing::info!("reading the balances");
    let rows = db::balances(&db).await?;
    Ok(Json(rows.iter().map(|row| row.cents).collect()))
}

async fn transfers(db: Db) -> Result<Json<Vec<i64>>> {
    let rows = db::transfers(&db).await?;
    Ok(Json(rows.iter().map(|row| row.id).collect()))
}

async fn transfer(db: Db, Path((_, id)): Path<(String, i64)>) -> Result<()> {
    loop {
        match try_transfer(&db, id).await {
            Err(error) if error.kind() == DbErrorKind::Conflict => {}
            result => return Ok(result?),
        }
    }
}

/// A number that is taken fails it after both balances have changed.
async fn try_transfer(db: &Db, id: i64) -> std::result::Result<(), DbError> {
    let tx = db.transaction();
    db::adjust(&tx, 1, -1).await?;
    db::adjust(&tx, 2, 1).await?;
    db::record_transfer(&tx, id).await?;
    tx.commit().await
}
