//! Stops a statement that is running on a connection's thread, and has a slow one give way.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use sqlx::SqliteConnection;

/// SQLite's instructions between checks: some tens of microseconds of work.
const CHECK_EVERY: i32 = 2000;

/// A statement that has run for longer lets the rest of the site have the core at each check.
const SLOW: Duration = Duration::from_millis(1);

#[derive(Clone, Default)]
pub(super) struct Interrupt(Arc<Mutex<State>>);

#[derive(Clone, Copy, Default)]
enum State {
    /// Nothing is stopped or slowed: a commit or rollback must run to its end.
    #[default]
    Off,
    Armed,
    /// Since its first check, so that a quick statement never reads the clock.
    Running(Instant),
    Fired,
}

impl Interrupt {
    pub(super) async fn install(sqlite: &mut SqliteConnection) -> sqlx::Result<Self> {
        let interrupt = Self::default();
        let checked = interrupt.clone();
        let mut handle = sqlite.lock_handle().await?;
        handle.set_progress_handler(CHECK_EVERY, move || checked.may_go_on());
        Ok(interrupt)
    }

    pub(super) fn arm(&self) {
        *self.lock() = State::Armed;
    }

    /// Stops the statement, even one that has not begun yet.
    pub(super) fn fire(&self) {
        *self.lock() = State::Fired;
    }

    pub(super) fn reset(&self) {
        *self.lock() = State::Off;
    }

    fn may_go_on(&self) -> bool {
        let mut state = self.lock();
        match *state {
            State::Fired => return false,
            State::Armed => *state = State::Running(Instant::now()),
            State::Running(since) if since.elapsed() > SLOW => {
                // The event loop must never wait for this lock.
                drop(state);
                std::thread::yield_now();
            }
            State::Off | State::Running(_) => {}
        }
        true
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
