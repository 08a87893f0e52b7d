//! Real passwords, whose hashes the client keeps.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use axum::Router;
use axum::routing::{get, post};
use casemate::{Result, password};

static IS_HASHING: AtomicBool = AtomicBool::new(false);
static WAS_SEEN: AtomicBool = AtomicBool::new(false);

pub(crate) fn routes() -> Router {
    Router::new()
        .route("/{any}/hash", post(hash_until_seen))
        .route("/{any}/is-hashing", get(look))
        .route("/{any}/verify", post(verify))
}

/// It never ends unless another request is served in the middle of a hash.
async fn hash_until_seen(password: String) -> Result<String> {
    loop {
        IS_HASHING.store(true, Relaxed);
        let hash = password::hash(&password).await;
        IS_HASHING.store(false, Relaxed);
        if hash.is_err() || WAS_SEEN.load(Relaxed) {
            return hash;
        }
        tokio::task::yield_now().await;
    }
}

async fn look() -> String {
    let is_hashing = IS_HASHING.load(Relaxed);
    WAS_SEEN.fetch_or(is_hashing, Relaxed);
    is_hashing.to_string()
}

/// The password, and then any hash on a second line.
async fn verify(body: String) -> Result<String> {
    let mut lines = body.lines();
    let typed = lines.next().unwrap_or_default();
    Ok(password::verify(typed, lines.next()).await?.to_string())
}
