//! Stops a statement that is running on a connection's thread.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use sqlx::SqliteConnection;

/// SQLite's instructions between checks: some tens of microseconds of work.
const CHECK_EVERY: i32 = 2000;

#[derive(Clone, Default)]
pub(crate) struct Interrupt(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// While there is none, nothing is stopped: a commit or rollback must run to its end.
    deadline: Option<Instant>,
    fired: bool,
}

impl Interrupt {
    pub(super) async fn install(sqlite: &mut SqliteConnection) -> sqlx::Result<Self> {
        let interrupt = Self::default();
        let checked = interrupt.clone();
        let mut handle = sqlite.lock_handle().await?;
        handle.set_progress_handler(CHECK_EVERY, move || checked.may_go_on());
        Ok(interrupt)
    }

    /// Stops the statement, even one that has not begun yet.
    pub(crate) fn fire(&self) {
        self.lock().fired = true;
    }

    pub(super) fn arm(&self, deadline: Instant) {
        self.lock().deadline = Some(deadline);
    }

    pub(super) fn reset(&self) {
        *self.lock() = State::default();
    }

    fn may_go_on(&self) -> bool {
        let state = self.lock();
        let is_in_time = |deadline| !state.fired && Instant::now() < deadline;
        state.deadline.is_none_or(is_in_time)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
