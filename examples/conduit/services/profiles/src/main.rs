//! Profiles, and who follows whom.

use casemate::Db;
use casemate::axum::extract::Path;
use casemate::axum::routing::{get, post};
use casemate::axum::{Json, Router};
use conduit_api::{Error, Result, db, json::api};
use serde_json::{Value, json};

fn main() -> casemate::Result<()> {
    let routes = Router::new()
        .route("/profiles/{username}", get(show))
        .route("/profiles/{username}/follow", post(follow).delete(unfollow));
    casemate::serve(api(routes))
}

async fn show(db: Db, username: Path<String>) -> Result<Json<Value>> {
    let profile = db::profile(&db, &username).await?;
    let profile = profile.ok_or_else(|| Error::not_found("profile"))?;
    Ok(Json(json!({ "profile": profile })))
}

/// The SQL names `:current_user`, so without a token this is a 401.
async fn follow(db: Db, username: Path<String>) -> Result<Json<Value>> {
    db::follow(&db, &username).await?;
    show(db, username).await
}

async fn unfollow(db: Db, username: Path<String>) -> Result<Json<Value>> {
    db::unfollow(&db, &username).await?;
    show(db, username).await
}
