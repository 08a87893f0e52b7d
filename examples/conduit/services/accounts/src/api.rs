//! `/api/users` and `/api/user`.

use casemate::axum::http::StatusCode;
use casemate::axum::routing::{get, post};
use casemate::axum::{Json, Router};
use casemate::{Db, Identity, Token};
use conduit_api::{Result, db, json::api};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::account::{Changes, Visitor};

pub(crate) fn routes() -> Router {
    api(Router::new()
        .route("/users", post(register))
        .route("/users/login", post(login))
        .route("/user", get(show).put(update)))
}

#[derive(Deserialize)]
struct Body<T> {
    user: T,
}

async fn register(db: Db, body: Json<Body<Visitor>>) -> Result<(StatusCode, Json<Value>)> {
    let token = body.user.sign_up(&db).await?;
    Ok((StatusCode::CREATED, welcome(&db, &token).await?))
}

async fn login(db: Db, body: Json<Body<Visitor>>) -> Result<Json<Value>> {
    welcome(&db, &body.user.sign_in(&db).await?).await
}

/// It repeats the request's token. If it gave a new one, a stolen token could be renewed for ever.
async fn show(identity: Identity, db: Db) -> Result<Json<Value>> {
    Ok(present(db::account(&db).await?, identity.bearer_token()))
}

async fn update(identity: Identity, db: Db, body: Json<Body<Changes>>) -> Result<Json<Value>> {
    let account = body.user.apply(&db).await?;
    Ok(present(account, identity.bearer_token()))
}

async fn welcome(db: &Db, token: &Token) -> Result<Json<Value>> {
    let account = db::account(&db.as_user(token)).await?;
    Ok(present(account, Some(token.expose())))
}

fn present(account: db::Account, token: Option<&str>) -> Json<Value> {
    let mut user = json!(account);
    user["token"] = token.into();
    Json(json!({ "user": user }))
}
