//! The next release of `test-bank`'s customers, who now have an email address.

use axum::extract::Path;
use axum::routing::get;
use axum::{Json, Router};
use casemate::{Db, Result};

casemate::procedures!(mod db = "bank/next");

type Id = Path<(String, i64)>;

async fn add(db: Db, Path((_, id)): Id, name: String) -> Result<Json<u64>> {
    let email = format!("{name}@site.test");
    let (name, email) = (name.as_str(), Some(email.as_str()));
    let params = db::AddCustomerParams { id, name, email };
    Ok(Json(db::add_customer(&db, params).await?))
}

async fn read(db: Db, Path((_, id)): Id) -> Result<Json<Option<db::CustomerRow>>> {
    Ok(Json(db::customer(&db, id).await?))
}

async fn read_whole(db: Db, Path((_, id)): Id) -> Result<Json<Option<db::WholeCustomerRow>>> {
    Ok(Json(db::whole_customer(&db, id).await?))
}

async fn headcount(db: Db) -> Result<Json<db::HeadcountRow>> {
    Ok(Json(db::headcount(&db).await?))
}

fn main() -> Result<()> {
    let router = Router::new()
        .route("/{any}/customers/{id}", get(read).post(add))
        .route("/{any}/whole-customers/{id}", get(read_whole))
        .route("/{any}/headcount", get(headcount));
    casemate::serve(router)
}
