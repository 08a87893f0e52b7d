//! Every service of every site, which is this program run again. A path's first segment can be
//! anything, so that each service can have a route of its own.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::Path;
use axum::routing::get;
use casemate::Db;
use casemate_child::meter::ThreadClock;
use futures_util::stream;

casemate::procedures!(mod db = "containers/procedures");

static PIECE: [u8; 16 * 1024] = [b'x'; 16 * 1024];

pub(crate) fn main() -> casemate::Result<()> {
    let router = Router::new()
        .route("/{any}/quick", get("quick"))
        .route("/{any}/burn/{microseconds}", get(burn))
        .route("/{any}/spin", get(spin))
        .route("/{any}/spin-in-transaction", get(spin_in_transaction))
        .route("/{any}/query/{n}", get(query))
        .route("/{any}/pairs/{n}", get(pairs))
        .route("/{any}/stream/{bytes}", get(stream));
    casemate::serve(router)
}

/// Uses this much CPU time without yielding, however long that takes.
async fn burn(Path((_, microseconds)): Path<(String, u64)>) {
    let end = cpu_time() + Duration::from_micros(microseconds);
    while cpu_time() < end {
        // Reading the clock is a system call, and most of the time should be the handler's own.
        (0..1000).for_each(|turn| _ = std::hint::black_box(turn));
    }
}

fn cpu_time() -> Duration {
    let time = ThreadClock::of_this_thread().and_then(ThreadClock::read);
    time.expect("this thread is running")
}

async fn spin() {
    loop {
        std::hint::spin_loop();
    }
}

/// It holds one of the database's connections meanwhile.
async fn spin_in_transaction(db: Db) -> casemate::Result<()> {
    let transaction = db.transaction();
    db::square(&transaction, 1).await?;
    spin().await;
    Ok(transaction.commit().await?)
}

/// A look-up of a number from 1 to 1,000, which the proxy can merge with others.
async fn query(db: Db, Path((_, n)): Path<(String, i64)>) -> casemate::Result<String> {
    let square = db::square(&db, n).await?.map_or(0, |row| row.square);
    Ok(square.to_string())
}

/// Keeps the database busy with `n` thousand pairs, up to a million.
async fn pairs(db: Db, Path((_, n)): Path<(String, i64)>) -> casemate::Result<String> {
    Ok(db::pairs(&db, n).await?.pairs.to_string())
}

/// So many bytes, in chunks, as fast as they are taken.
async fn stream(Path((_, bytes)): Path<(String, usize)>) -> Body {
    let piece = move |sent: usize| Bytes::from_static(&PIECE[..PIECE.len().min(bytes - sent)]);
    let pieces = (0..bytes).step_by(PIECE.len()).map(piece);
    Body::from_stream(stream::iter(pieces.map(Ok::<_, Infallible>)))
}
