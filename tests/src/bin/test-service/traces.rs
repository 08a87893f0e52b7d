//! What one request can leave for another, and how it can end its process.

use std::path::PathBuf;
use std::process::exit;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{env, fs};

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::Path;
use axum::routing::{any, get};

static REQUESTS: AtomicUsize = AtomicUsize::new(0);

pub(crate) fn routes() -> Router {
    Router::new()
        .route("/{any}/traces", any(traces))
        .route("/{any}/peek/{*path}", get(peek))
        .route("/{any}/exit/{status}", get(end))
        .route("/{any}/linger", get(linger))
}

/// With the variable `EXIT_EARLY` or `EXIT_IDLE`, it exits with that status, before it is ready or
/// just after.
pub(crate) fn falter() {
    let status = |name| env::var(name).ok()?.parse::<i32>().ok();
    if let Some(status) = status("EXIT_EARLY") {
        exit(status);
    }
    if let Some(status) = status("EXIT_IDLE") {
        let _ = casemate::serve_with(async |_| {
            tokio::spawn(async move {
                tokio::time::sleep(Duration::from_millis(10)).await;
                exit(status)
            });
            Ok(Router::new())
        });
        exit(0);
    }
}

/// Counts what earlier requests have left in memory and in files, and leaves its own. Then it waits
/// for the body.
async fn traces(body: Body) -> casemate::Result<String> {
    let earlier = REQUESTS.fetch_add(1, Ordering::Relaxed);
    let places = [env::temp_dir(), PathBuf::from(".")];
    let mut files = 0;
    for place in &places {
        files += fs::read_dir(place)?.count();
    }
    for place in &places {
        fs::write(place.join("trace"), "private")?;
    }
    to_bytes(body, usize::MAX).await?;
    Ok(format!("{earlier} requests and {files} files"))
}

async fn peek(Path((_, path)): Path<(String, String)>) -> String {
    fs::read_to_string(format!("/{path}")).unwrap_or_else(|_| "out of reach".into())
}

async fn end(Path((_, status)): Path<(String, i32)>) {
    exit(status)
}

/// It answers, and then its process will not exit.
async fn linger() {
    casemate::on_shutdown(std::future::pending());
}
