//! axum's and axum-extra's extractors, uploads and downloads.

use std::fs::File;
use std::io::{Read, Write};

use axum::body::{Body, Bytes};
use axum::extract::rejection::JsonRejection;
use axum::extract::{DefaultBodyLimit, Multipart, Path};
use axum::routing::{get, post};
use axum::{Form, Json, Router};
use axum_extra::extract::CookieJar;
use casemate::Result;
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};

pub(crate) fn routes() -> Router {
    let small = post(async |body: Bytes| body).layer(DefaultBodyLimit::max(10));
    Router::new()
        .route("/{any}/form", post(form))
        .route("/{any}/json", post(json))
        .route("/{any}/visits", get(visits))
        .route("/{any}/small", small)
        .route("/{any}/careless", post(careless))
        .route("/{any}/detached", post(detached))
        .route("/{any}/later", post(later))
        .route("/{any}/tidy", post(tidy))
        .route("/{any}/mirror", post(async |body: Body| body))
        .route("/{any}/linger", post(linger))
        .route("/{any}/nibble", post(nibble))
        .route("/{any}/upload", post(upload))
        .route("/{any}/download/{name}", get(download))
}

#[derive(Deserialize, Serialize)]
struct Order {
    item: String,
    count: u32,
}

async fn form(Form(order): Form<Order>) -> Json<Order> {
    Json(order)
}

async fn json(order: Result<Json<Order>, JsonRejection>) -> Result<Json<Order>> {
    Ok(order?)
}

async fn visits(jar: CookieJar) -> CookieJar {
    let earlier = jar.get("visits").map(|cookie| cookie.value().to_owned());
    jar.add(("visits", earlier.unwrap_or_default() + "I"))
}

/// It counts the bytes of the raw body, and takes an error for its end.
async fn careless(body: Body) -> String {
    let (mut chunks, mut length) = (body.into_data_stream(), 0);
    while let Some(Ok(chunk)) = chunks.next().await {
        length += chunk.len();
    }
    length.to_string()
}

async fn detached(body: Body) -> Result<Bytes> {
    Ok(tokio::spawn(axum::body::to_bytes(body, usize::MAX)).await??)
}

/// It answers at once, and a task of its own says what came of the body.
async fn later(body: Body) {
    tokio::spawn(async {
        let body = axum::body::to_bytes(body, usize::MAX).await;
        tracing::info!("later came {:?}", body.ok());
    });
}

/// It says what came of the body, which one that is dropped cannot.
async fn tidy(body: Body) {
    let body = axum::body::to_bytes(body, usize::MAX).await;
    tokio::task::yield_now().await;
    tracing::info!("tidied up after {:?}", body.ok());
}

/// It holds the body, reads none of it, and never answers.
async fn linger(_body: Body) {
    std::future::pending().await
}

/// It reads one chunk of a form, says so, and never answers.
async fn nibble(mut parts: Multipart) -> Result<()> {
    let mut part = parts.next_field().await?.ok_or("there is no part")?;
    part.chunk().await?;
    tracing::info!("nibbled");
    std::future::pending().await
}

/// Each part goes to the file that its field is named for.
async fn upload(mut parts: Multipart) -> Result<()> {
    while let Some(mut part) = parts.next_field().await? {
        let name = part.name().ok_or("a part has no name")?;
        let mut file = File::create(casemate::directory("uploads")?.join(name))?;
        while let Some(chunk) = part.chunk().await? {
            file.write_all(&chunk)?;
        }
    }
    Ok(())
}

async fn download(Path((_, name)): Path<(String, String)>) -> Result<Body> {
    let mut file = File::open(casemate::directory("uploads")?.join(name))?;
    let chunks = std::iter::from_fn(move || {
        let mut chunk = vec![0; 256 * 1024];
        match file.read(&mut chunk) {
            Ok(0) => None,
            read => Some(read.map(|length| Bytes::from(chunk).slice(..length))),
        }
    });
    Ok(Body::from_stream(stream::iter(chunks)))
}
