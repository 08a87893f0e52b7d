//! Finds the CPU clock of a connection's thread, which sqlx does not show.

use std::sync::{Arc, OnceLock};

use casemate_child::meter::ThreadClock;
use sqlx::{Executor, SqliteConnection};

/// A progress handler runs on that thread. This leaves one installed, which does nothing more.
pub(super) async fn clock_of(sqlite: &mut SqliteConnection) -> sqlx::Result<Option<ThreadClock>> {
    let clock = Arc::new(OnceLock::new());
    let found = clock.clone();
    sqlite
        .lock_handle()
        .await?
        .set_progress_handler(1, move || {
            found.get_or_init(ThreadClock::of_this_thread);
            true
        });
    sqlite.execute("SELECT 1").await?;
    Ok(clock.get().copied().flatten())
}
