//! The site's service, which is this program run again.

use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Bytes;
use axum::routing::{get, post};
use tokio::sync::Semaphore;

pub(crate) const CPU_TIME: Duration = Duration::from_millis(3);
pub(crate) const PERMITS: usize = 4;
pub(crate) const PERMIT_TIME: Duration = Duration::from_millis(10);

/// More than the kernel's buffers take, so that a slow reader keeps its response in progress.
const LARGE: usize = 8 * 1024 * 1024;

pub(crate) fn main() -> casemate::Result<()> {
    let router = Router::new()
        .route("/quick", get("quick"))
        .route("/large", get(async || large()))
        .route("/upload", post(async |body: Bytes| body.len().to_string()))
        .route("/cpu", get(cpu))
        .route("/semaphore", get(semaphore));
    casemate::serve(router)
}

fn large() -> &'static [u8] {
    static BYTES: std::sync::LazyLock<Vec<u8>> = std::sync::LazyLock::new(|| vec![b'x'; LARGE]);
    &BYTES
}

async fn cpu() {
    let began = Instant::now();
    while began.elapsed() < CPU_TIME {
        std::hint::spin_loop();
    }
}

async fn semaphore() {
    static POOL: Semaphore = Semaphore::const_new(PERMITS);
    let _permit = POOL.acquire().await;
    tokio::time::sleep(PERMIT_TIME).await;
}
