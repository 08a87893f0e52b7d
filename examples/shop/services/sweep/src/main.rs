//! Deletes the orders that were never paid, and their addresses with them. It runs on a schedule.

use std::time::Duration;

use casemate::Result;
use casemate::types::Timestamp;
use serde::Deserialize;

casemate::procedures!(mod db = "../../db/procedures");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    /// Longer than the provider keeps a payment page open, and sends its events again.
    keep_days: u16,
}

fn main() -> Result<()> {
    let Settings { keep_days } = casemate::settings()?;
    casemate::run(async move |db| {
        let before = Timestamp::now() - Duration::from_hours(24 * u64::from(keep_days));
        let count = db::delete_unpaid_orders(&db, before).await?;
        tracing::info!("unpaid orders deleted: {count}");
        Ok(())
    })
}
