//! Calls to other services, and answers to theirs.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{Path, Request};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post};
use casemate::{CallResponse, Caller, Db, Identity, OrNotFound, Result};
use casemate_wire::call::REFUSAL;
use futures_util::{future, stream};

use crate::system;

pub(crate) fn routes() -> Router {
    Router::new()
        .route("/{any}/call/{callee}/{*path}", any(forward))
        .route("/{any}/read/{callee}/{*path}", get(read))
        .route("/{any}/crowd/{callee}/{calls}", get(crowd))
        .route("/{any}/trickle/{callee}", post(trickle))
        .route("/{any}/cycle/{own}/{other}", get(cycle))
        .route("/{any}/caller", any(caller))
        .route("/{any}/callers-only", get(async |_: Caller| ()))
        .route("/{any}/false-refusal", get(false_refusal))
        .route("/{any}/user", any(user))
        .route("/{any}/bearer", get(bearer))
        .route(
            "/{any}/sign-in",
            post(async || casemate::sign_in(7).issue().map(|token| (token, ()))),
        )
        .route("/{any}/raw/{channel}", post(write_raw))
}

/// If the variable `CALLEE` is set, the program is a job that calls that service once.
pub(crate) fn run_job() -> Option<Result<()>> {
    let callee = std::env::var("CALLEE").ok()?;
    Some(casemate::run(async |_| {
        let response = casemate::client(&callee)?.get("/in/caller").await?;
        tracing::info!("known as {}", response.error_for_status()?.text().await?);
        Ok(())
    }))
}

/// Passes the request on whole, and the response back.
async fn forward(
    Path((_, callee, path)): Path<(String, String, String)>,
    db: Db,
    mut request: Request,
) -> Result<CallResponse> {
    let mut client = casemate::client(&callee)?;
    if let Some(milliseconds) = request.headers().get("x-timeout") {
        client = client.with_timeout(Duration::from_millis(milliseconds.to_str()?.parse()?));
    }
    if request.headers().contains_key("x-with-identity") {
        client = client.with_identity(&db);
    }
    if !request.headers().contains_key("x-with-cookie") {
        request.headers_mut().remove("cookie");
    }
    *request.uri_mut() = format!("/{path}").parse()?;
    Ok(client.send(request).await?)
}

/// Gives the length of a response that must be 2xx.
async fn read(Path((_, callee, path)): Path<(String, String, String)>) -> Result<String> {
    let response = casemate::client(&callee)?.get(&format!("/{path}")).await?;
    let bytes = response.error_for_status()?.bytes().await?;
    Ok(bytes.len().to_string())
}

/// Makes calls that get no answer, all at once, and fails with the first that does.
async fn crowd(Path((_, callee, calls)): Path<(String, String, usize)>) -> Result<()> {
    let client = casemate::client(&callee)?.with_timeout(Duration::MAX);
    future::try_join_all((0..calls).map(|_| client.get("/in/hang"))).await?;
    Ok(())
}

/// Has the callee echo a stream whose pieces are mostly empty.
async fn trickle(Path((_, callee)): Path<(String, String)>) -> Result<String> {
    let pieces = ["", "x", ""].repeat(500).into_iter();
    let body = Body::from_stream(stream::iter(pieces.map(Ok::<_, Infallible>)));
    let request = Request::post("/in/echo").body(body)?;
    Ok(casemate::client(&callee)?
        .send(request)
        .await?
        .text()
        .await?)
}

/// Each call makes ten more, whatever becomes of them.
async fn cycle(Path((_, own, other)): Path<(String, String, String)>) -> Result<Response> {
    let (client, path) = (
        casemate::client(&other)?,
        format!("/in/cycle/{other}/{own}"),
    );
    for _ in 1..10 {
        let _ = client.get(&path).await;
    }
    Ok(client.get(&path).await?.into_response())
}

async fn caller(caller: Option<Caller>) -> String {
    let name = caller.as_ref().map_or("nobody", Caller::name);
    tracing::info!("called by {name}");
    name.to_owned()
}

/// Answers as the switchboard does for a call that it never passed on.
async fn false_refusal() -> impl IntoResponse {
    (
        StatusCode::SERVICE_UNAVAILABLE,
        [(REFUSAL, "1")],
        "the callee's own",
    )
}

async fn user(identity: Identity) -> Result<String> {
    Ok(identity.user::<i64>()?.to_string())
}

async fn bearer(identity: Identity) -> String {
    identity.bearer_token().unwrap_or("none").to_owned()
}

/// Goes behind the SDK's back.
async fn write_raw(Path((_, channel)): Path<(String, usize)>, bytes: Bytes) -> Result<()> {
    rustix::io::write(system::channels().nth(channel).or_not_found()?, &bytes)?;
    Ok(())
}
