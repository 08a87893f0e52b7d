//! Both of the site's services, which are this program run again.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use casemate::{Db, DbError};
use tokio::task::JoinSet;

casemate::procedures!(mod db = "fairness/procedures");

/// How many slow calls the flood keeps unanswered.
pub(crate) const FLOOD: usize = 32;

pub(crate) fn main() -> casemate::Result<()> {
    let router = Router::new()
        .route("/quick", get(quick))
        .route("/flood/{milliseconds}", get(flood));
    casemate::serve(router)
}

async fn quick(db: Db) -> casemate::Result<String> {
    Ok(db::quick(&db, 500).await?.n.to_string())
}

/// Answers with how many slow calls were answered. The last ones are cancelled.
async fn flood(db: Db, Path(milliseconds): Path<u64>) -> casemate::Result<String> {
    let answered = Arc::new(AtomicU64::new(0));
    let mut callers = JoinSet::<DbError>::new();
    for _ in 0..FLOOD {
        let (db, answered) = (db.clone(), answered.clone());
        callers.spawn(async move {
            loop {
                match db::slow(&db).await {
                    Ok(_) => answered.fetch_add(1, Ordering::Relaxed),
                    Err(error) => return error,
                };
            }
        });
    }
    match tokio::time::timeout(Duration::from_millis(milliseconds), callers.join_next()).await {
        Ok(Some(failed)) => Err(failed?.into()),
        _ => Ok(answered.load(Ordering::Relaxed).to_string()),
    }
}
