//! Runs costly work on other threads, a few pieces at a time, in order of arrival.

use std::sync::Arc;

use axum::http::StatusCode;
use tokio::sync::{Semaphore, oneshot};

use crate::{Error, Result, container};

pub(super) struct Turns {
    running: Arc<Semaphore>,
    /// Those that run, and those that wait.
    admitted: Arc<Semaphore>,
}

impl Turns {
    pub(super) fn new(at_once: usize, waiting: usize) -> Self {
        Self {
            running: Arc::new(Semaphore::new(at_once)),
            admitted: Arc::new(Semaphore::new(at_once + waiting)),
        }
    }

    /// Cancel-safe. Work that is dropped while it waits never starts. Work that has started keeps
    /// its place until it ends, so clients that hang up cannot pile up threads.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let admitted = Arc::clone(&self.admitted).try_acquire_owned();
        let admitted = admitted.map_err(|_| {
            let message = "Too many passwords are waiting to be checked. Try again in a moment.\n";
            Error::new(StatusCode::SERVICE_UNAVAILABLE, message)
        })?;
        let running = Arc::clone(&self.running).acquire_owned().await?;
        let (sender, result) = oneshot::channel();
        // Not `spawn_blocking`: malloc would keep a hash's memory for each thread of that pool.
        let thread = std::thread::Builder::new().name("password".into());
        let payer = container::current();
        let started = thread.spawn(move || {
            let done = match payer {
                Some(payer) => payer.attach(|| payer.time(work)),
                None => work(),
            };
            drop((running, admitted));
            let _ = sender.send(done);
        });
        started.map_err(|error| format!("cannot start a thread to hash a password: {error}"))?;
        Ok((result.await).map_err(|_| "the thread that hashed a password panicked")?)
    }
}
