//! Uses memory, threads and CPU time, each as far as it is asked to.

use std::hint::black_box;
use std::sync::RwLock;
use std::thread;

use axum::Router;
use axum::extract::Path;
use axum::routing::post;

pub(crate) fn routes() -> Router {
    Router::new()
        .route("/{any}/hoard/{mebibytes}", post(hoard))
        .route("/{any}/threads/{most}", post(threads))
        .route("/{any}/toil/{millions}", post(toil))
}

/// It never gives them back.
async fn hoard(Path((_, mebibytes)): Path<(String, usize)>) {
    black_box(vec![1u8; mebibytes << 20].leak());
}

/// How many it could have at once. They have ended when it answers.
async fn threads(Path((_, most)): Path<(String, usize)>) -> String {
    let gate = RwLock::new(());
    thread::scope(|scope| {
        let _closed = gate.write();
        let start = |_| thread::Builder::new().spawn_scoped(scope, || drop(gate.read()));
        (0..most)
            .map(start)
            .take_while(Result::is_ok)
            .count()
            .to_string()
    })
}

async fn toil(Path((_, millions)): Path<(String, u64)>) {
    (0..millions * 1_000_000).for_each(|turn| _ = black_box(turn));
}
