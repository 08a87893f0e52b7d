//! A job, which has no routes: it fills the demo's table, and exits.
//!
//! - Config: `[service.seed]` in `config/demo.toml`
//! - SQL: `examples/demo/db/`

use casemate::Db;
use sha1::{Digest, Sha1};

casemate::procedures!(mod db = "../db/procedures");

const ROWS: i64 = 1_000_000;
const BATCH: i64 = 10_000;

/// Rows go in order and each batch is one statement, so an interrupted fill leaves no gap, and the
/// next start goes on from the last row.
async fn fill(db: Db) -> casemate::Result<()> {
    let mut filled = db::last_row(&db).await?.x;
    while filled < ROWS {
        let batch = filled + 1..=ROWS.min(filled + BATCH);
        let hashes: Vec<u8> = batch.flat_map(|x| Sha1::digest(x.to_string())).collect();
        filled += db::insert_hashes(&db, filled + 1, &hashes).await? as i64;
        if filled % (ROWS / 10) == 0 {
            tracing::info!("filled {filled} of {ROWS} rows");
        }
    }
    Ok(())
}

fn main() -> casemate::Result<()> {
    casemate::run(fill)
}
