//! Responses that do not end, and WebSockets.

use std::convert::Infallible;
use std::sync::LazyLock;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::ws::{WebSocket, WebSocketUpgrade};
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use futures_util::stream;
use tokio::sync::broadcast;
use tower_http::compression::CompressionLayer;

/// Each open stream holds a receiver, so this also counts them.
static NEWS: LazyLock<broadcast::Sender<String>> = LazyLock::new(|| broadcast::Sender::new(16));

pub(crate) fn routes() -> Router {
    Router::new()
        .route("/{any}/events", get(events))
        .route("/{any}/prose", get(async || "word ".repeat(1000)))
        .layer(CompressionLayer::new())
        .route("/{any}/publish", post(async |text| drop(NEWS.send(text))))
        .route("/{any}/endless", get(endless))
        .route("/{any}/hang", get(hang))
        .route("/{any}/streams", get(open_streams))
        .route("/{any}/websocket", get(upgrade))
}

/// Silent, but for what is published.
async fn events() -> impl IntoResponse {
    Sse::new(stream::unfold(NEWS.subscribe(), async |mut news| {
        let event = Event::default().data(news.recv().await.ok()?);
        Some((Ok::<_, Infallible>(event), news))
    }))
}

/// As fast as the client reads.
async fn endless() -> Body {
    Body::from_stream(stream::unfold(NEWS.subscribe(), async |counted| {
        let chunk = Bytes::from_static(&[b'x'; 4096]);
        Some((Ok::<_, Infallible>(chunk), counted))
    }))
}

/// It counts as a stream, and has no answer until something is published.
async fn hang() {
    let _ = NEWS.subscribe().recv().await;
}

async fn open_streams() -> String {
    NEWS.receiver_count().to_string()
}

async fn upgrade(request: WebSocketUpgrade) -> Response {
    request.on_upgrade(async |mut socket: WebSocket| {
        while let Some(Ok(message)) = socket.recv().await {
            // This fails for a close, which the next turn answers by itself.
            let _ = socket.send(message).await;
        }
    })
}
