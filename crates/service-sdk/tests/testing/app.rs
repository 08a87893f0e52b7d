//! The service under test. It tries all that a service can, granted or not.

use std::collections::BTreeMap;
use std::convert::Infallible;

use casemate::axum::body::{Body, Bytes};
use casemate::axum::extract::{Path, Request};
use casemate::axum::http::StatusCode;
use casemate::axum::http::header::{CONTENT_TYPE, COOKIE, SET_COOKIE};
use casemate::axum::response::{AppendHeaders, Html, IntoResponse, Redirect};
use casemate::axum::routing::{any, get, post};
use casemate::axum::{Form, Json, Router};
use casemate::{Db, Identity, Result, Secret, Templates, context};
use futures_util::{StreamExt, stream};
use serde::Deserialize;

casemate::procedures!(pub(crate) mod db = "tests/testing/site/db/procedures");

#[derive(Deserialize)]
struct Settings {
    page_size: u32,
    stripe: Secret,
}

pub(crate) fn app() -> Router {
    // Here, and not in a handler, as `main` would.
    let settings: Settings = casemate::settings().unwrap();
    let settings = format!("{} {}", settings.page_size, settings.stripe.expose());
    let routes = Router::new()
        .route("/", get(list).post(add))
        .route("/mine", get(mine))
        .route("/scarce", get(scarce))
        .route("/wipe", get(wipe))
        .route("/settings", get(settings))
        .route("/secret/{name}", get(secret))
        .route("/write/{name}", get(write))
        .route("/render/{name}", get(render))
        .route("/sign-in", get(sign_in))
        .route("/who", get(who))
        .route("/cookie/{cookie}", get(set_cookie))
        .route("/cookies", get(cookies))
        .route("/json", post(async |json: Json<Vec<i64>>| json))
        .route("/length", post(async |body: Bytes| body.len().to_string()))
        .route("/panic", get(panics))
        .route("/endless", get(async || endless()))
        .route("/flood", get(flood))
        .route("/events", get(events))
        .route("/echo/{*rest}", any(echo));
    Router::new().nest("/notes", routes).route("/", any(echo))
}

fn joined<Row>(rows: Vec<Row>, body: fn(Row) -> String) -> String {
    rows.into_iter().map(body).collect::<Vec<_>>().join(",")
}

async fn list(db: Db) -> Result<String> {
    Ok(joined(db::notes(&db).await?, |row| row.body))
}

async fn add(db: Db, Form(form): Form<BTreeMap<String, String>>) -> Result<Redirect> {
    db::add_note(&db, 1, &form["text"]).await?;
    Ok(Redirect::to("/notes"))
}

async fn mine(db: Db) -> Result<String> {
    Ok(joined(db::my_notes(&db).await?, |row| row.body))
}

async fn scarce(db: Db) -> Result<String> {
    Ok(joined(db::scarce(&db).await?, |row| row.body))
}

async fn wipe(db: Db) -> Result<()> {
    db::wipe(&db).await?;
    Ok(())
}

async fn secret(Path(name): Path<String>) -> Result<String> {
    Ok(casemate::secret(&name)?.expose().to_owned())
}

/// On another thread, as file work often is.
async fn write(Path(name): Path<String>) -> Result<()> {
    let write = move || {
        tracing::info!("writing a file");
        Ok(std::fs::write(casemate::directory(&name)?.join("a"), "Hi")?)
    };
    tokio::task::spawn_blocking(write).await?
}

async fn render(templates: Templates, Path(name): Path<String>) -> Result<Html<String>> {
    templates.render(&name, context! { text => "<b>" })
}

pub(crate) async fn sign_in() -> Result<impl IntoResponse> {
    Ok((casemate::sign_in(9).issue()?, ()))
}

pub(crate) async fn who(identity: Identity) -> Result<String> {
    let (user, org): (i64, Option<i64>) = (identity.user()?, identity.claim("org")?);
    Ok(format!("{user} {org:?}"))
}

async fn set_cookie(Path(cookie): Path<String>) -> impl IntoResponse {
    AppendHeaders([(SET_COOKIE, format!("{cookie}; Path=/"))])
}

async fn cookies(request: Request) -> Vec<u8> {
    let cookies = request.headers().get(COOKIE);
    cookies.map_or(Vec::new(), |value| value.as_bytes().into())
}

async fn echo(request: Request) -> String {
    let (method, host) = (request.method(), &request.headers()["host"]);
    format!("{method} {} {}", host.to_str().unwrap(), request.uri())
}

async fn panics() -> StatusCode {
    panic!("the handler gave up");
}

fn endless() -> Body {
    let first = stream::iter([Ok::<_, Infallible>("data: Hi\n\n")]);
    Body::from_stream(first.chain(stream::pending()))
}

async fn flood() -> Body {
    let chunk = Bytes::from(vec![0; 1 << 20]);
    Body::from_stream(stream::repeat(Ok::<_, Infallible>(chunk)))
}

async fn events() -> impl IntoResponse {
    ([(CONTENT_TYPE, "text/event-stream")], endless())
}
