//! A chat room over WebSockets. The room is in memory, so the service has one worker.
//!
//! - Config: `[service.chat]` in `config/demo.toml`
//! - Template: `examples/demo/templates/chat.html`, with `examples/demo/static/chat.js`

use std::sync::atomic::{AtomicU64, Ordering};

use casemate::axum::extract::State;
use casemate::axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use casemate::axum::http::StatusCode;
use casemate::axum::response::{Html, IntoResponse, Response};
use casemate::axum::{Router, routing::get};
use casemate::{Result, Templates, context};
use tokio::sync::broadcast::{Receiver, Sender};

const MAX_GUESTS: usize = 1000;
/// In bytes. A longer message ends its connection.
const MAX_MESSAGE: usize = 4096;
/// A guest who falls further behind than this misses messages, and delays nobody.
const BACKLOG: usize = 256;

type Room = Sender<Message>;

async fn page(templates: Templates) -> Result<Html<String>> {
    templates.render("chat.html", context! {})
}

/// No other site's page gets here: the dispatcher refuses its WebSocket.
async fn join(State(room): State<Room>, upgrade: WebSocketUpgrade) -> Response {
    if room.receiver_count() >= MAX_GUESTS {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    }
    let inbox = room.subscribe();
    upgrade
        .read_buffer_size(MAX_MESSAGE)
        .max_frame_size(MAX_MESSAGE)
        .max_message_size(MAX_MESSAGE)
        .on_upgrade(|socket| talk(socket, room, inbox))
}

async fn talk(mut socket: WebSocket, room: Room, mut inbox: Receiver<Message>) {
    static NEXT_GUEST: AtomicU64 = AtomicU64::new(1);
    let name = format!("Guest {}", NEXT_GUEST.fetch_add(1, Ordering::Relaxed));
    loop {
        tokio::select! {
            said = socket.recv() => match said {
                Some(Ok(Message::Text(text))) => _ = room.send(format!("{name}: {text}").into()),
                Some(Ok(_)) => {} // axum itself answers a ping or a close.
                Some(Err(_)) | None => return,
            },
            heard = inbox.recv() => {
                // While `room` is held, the only error is that of falling behind.
                let message = heard.unwrap_or_else(|_| "Room: You missed some messages.".into());
                // It fails if the guest has left, or takes nothing for `stall_timeout`.
                let Ok(()) = socket.send(message).await else { return };
            }
            // Otherwise a restart would wait for every guest to leave. The page connects again.
            () = casemate::stopping() => break,
        }
    }
    let (code, reason) = (close_code::RESTART, "".into());
    let farewell = Message::Close(Some(CloseFrame { code, reason }));
    let _ = socket.send(farewell).await;
}

fn app() -> Router {
    Router::new()
        .route("/chat", get(page))
        .route("/chat/socket", get(join))
        .with_state(Room::new(BACKLOG))
}

fn main() -> Result<()> {
    casemate::serve(app())
}

#[test]
fn the_page_has_its_script() {
    let chat = casemate::testing::Site::at("../../config/demo.toml").serve("chat", app);
    assert!(chat.get("/chat").text().contains("/static/chat.js"));
}
