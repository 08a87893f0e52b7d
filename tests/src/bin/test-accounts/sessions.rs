//! Signs users in and out. A password stands for its own hash.

use axum::Router;
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse};
use axum::routing::{get, post};
use casemate::types::Timestamp;
use casemate::{Db, Error, Identity, Result, Token};
use serde::Deserialize;

use crate::db;

pub(crate) fn routes() -> Router {
    Router::new()
        .route("/{any}/register/{id}", post(register))
        .route("/{any}/login/{id}", post(login))
        .route("/{any}/sign/{id}", post(sign))
        .route("/{any}/reset", post(reset))
        .route("/{any}/logout", post(logout))
        .route("/{any}/me", get(async |identity| describe(&identity)))
        .route("/{any}/maybe", get(maybe).post(maybe))
        .route("/{any}/page", get(async || Html("<title>Page</title>")))
}

#[derive(Deserialize)]
struct Claims {
    org: i64,
    role: Option<String>,
}

async fn register(
    db: Db,
    Path((_, id)): Path<(String, i64)>,
    Query(claims): Query<Claims>,
    password: String,
) -> Result<()> {
    let user = db::AddUserParams {
        id,
        org: claims.org,
        role: claims.role.as_deref(),
        hash: &password,
        now: Timestamp::now(),
    };
    db::add_user(&db, user).await?;
    Ok(())
}

async fn login(
    db: Db,
    Path((_, id)): Path<(String, i64)>,
    password: String,
) -> Result<(Token, String)> {
    let account = db::account(&db, id, &password).await?;
    let account = account.ok_or_else(|| Error::new(StatusCode::FORBIDDEN, "Wrong password"))?;
    issue(account.id, account.org, account.role)
}

/// What a compromised service would try.
async fn sign(Path((_, id)): Path<(String, i64)>) -> Result<(Token, String)> {
    issue(id, 1, None)
}

async fn reset(db: Db, identity: Identity, password: String) -> Result<(Token, String)> {
    db::reset_password(&db, &password, Timestamp::now()).await?;
    let (token, text) = issue(
        identity.user()?,
        identity.claim("org")?,
        identity.claim("role")?,
    )?;
    // The new token is live at once, and the request's is about to be refused.
    db::my_notes(&db.as_user(&token)).await?;
    Ok((token, text))
}

/// As a cookie, and as the body.
fn issue(user: i64, org: i64, role: Option<String>) -> Result<(Token, String)> {
    let claims = casemate::sign_in(user).claim("org", org);
    let token = claims.claim("role", role).issue()?;
    let text = token.expose().to_owned();
    Ok((token, text))
}

async fn logout(db: Db) -> Result<impl IntoResponse> {
    db::end_session(&db).await?;
    Ok((casemate::sign_out(), "signed out"))
}

async fn maybe(identity: Option<Identity>) -> Result<String> {
    identity.as_ref().map_or(Ok("nobody".into()), describe)
}

fn describe(identity: &Identity) -> Result<String> {
    let (user, org): (i64, i64) = (identity.user()?, identity.claim("org")?);
    let role: Option<String> = identity.claim("role")?;
    Ok(format!("{user} of {org}, {role:?}"))
}
