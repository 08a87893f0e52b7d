//! A thread that stands in for a process.
//!
//! A test only ever waits on a channel for it, with a deadline. So the test may have a runtime of
//! its own, and outlasts a handler that blocks for ever.

use std::panic::resume_unwind;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::runtime::{Builder, Handle, LocalRuntime};
use tokio::sync::oneshot;

use super::Mistake;

/// How long `spawn_blocking` calls have to return, before their files are removed under them.
const STRAGGLERS: Duration = Duration::from_secs(1);

/// Gives a new thread what the process would have had, such as its log.
pub(super) type Enter = Arc<dyn Fn() + Send + Sync>;

/// Dropping it tells it to stop, and waits.
pub(super) struct Thread {
    name: String,
    pub patience: Duration,
    stop: Option<oneshot::Receiver<()>>,
    /// Disconnected at its end. The lock only lets threads share a `Service`.
    alive: Mutex<mpsc::Receiver<()>>,
    joiner: Option<JoinHandle<()>>,
}

/// The thread's side.
pub(super) struct Cue<T> {
    started: mpsc::Sender<Result<T, Mistake>>,
    stop: oneshot::Sender<()>,
}

impl<T> Cue<T> {
    /// Lets the test go on.
    pub(super) fn ready(&self, value: T) {
        let _ = self.started.send(Ok(value));
    }

    /// Waits until it is time to stop. Cancel-safe.
    pub(super) async fn stopped(&mut self) {
        self.stop.closed().await;
    }
}

impl Thread {
    /// Gives what `main` passes to [`Cue::ready`], or nothing if that takes longer than `patience`.
    pub(super) fn start<T: Send + 'static>(
        name: String,
        enter: Enter,
        patience: Duration,
        main: impl AsyncFnOnce(Cue<T>) -> Result<(), Mistake> + Send + 'static,
    ) -> Result<Option<(Self, T)>, Mistake> {
        let (started, outcome) = mpsc::channel();
        let (stopped, stop) = oneshot::channel();
        let (life, alive) = mpsc::channel();
        // The test harness captures the output of threads that a test spawns, and of theirs.
        let joiner = std::thread::Builder::new()
            .name(name.clone())
            .spawn(move || {
                let _life = life;
                let cue = Cue {
                    started: started.clone(),
                    stop: stopped,
                };
                if let Err(mistake) = run(enter, main(cue)).flatten() {
                    let _ = started.send(Err(mistake));
                }
            });
        let joiner = joiner.map_err(|error| format!("cannot start a thread: {error}"))?;
        let mut thread = Self {
            name,
            patience,
            stop: Some(stop),
            alive: Mutex::new(alive),
            joiner: Some(joiner),
        };
        match outcome.recv_timeout(patience) {
            Ok(value) => Ok(Some((thread, value?))),
            Err(RecvTimeoutError::Timeout) => {
                thread.joiner = None;
                Ok(None)
            }
            Err(RecvTimeoutError::Disconnected) => match thread.joiner.take().map(JoinHandle::join)
            {
                Some(Err(panic)) => resume_unwind(panic),
                _ => unreachable!("it ends only after it is ready, or by an error or a panic"),
            },
        }
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        self.stop = None;
        let Some(joiner) = self.joiner.take() else {
            return;
        };
        let alive = self.alive.get_mut().unwrap_or_else(PoisonError::into_inner);
        if alive.recv_timeout(self.patience) == Err(RecvTimeoutError::Timeout) {
            let (name, patience) = (&self.name, self.patience);
            eprintln!("warning: {name} did not stop within {patience:?}, and is left running");
        } else if let Err(panic) = joiner.join()
            && !std::thread::panicking()
        {
            resume_unwind(panic);
        }
    }
}

/// Runs `main` on this thread, in an event loop like a jailed process's.
pub(super) fn run<T>(enter: Enter, main: impl Future<Output = T>) -> Result<T, Mistake> {
    enter();
    let runtime: LocalRuntime = Builder::new_current_thread()
        .enable_all()
        .on_thread_start(move || enter())
        .build_local(Default::default())
        .map_err(|error| format!("cannot start an event loop: {error}"))?;
    let output = runtime.block_on(main);
    runtime.shutdown_timeout(STRAGGLERS);
    Ok(output)
}

/// The output of `work` on another thread's event loop. If it takes too long, it is dropped.
pub(super) fn wait<T: Send + 'static>(
    runtime: &Handle,
    patience: Duration,
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T, RecvTimeoutError> {
    let (done, outcome) = mpsc::channel();
    let task = runtime.spawn(async move { _ = done.send(work.await) });
    outcome.recv_timeout(patience).inspect_err(|_| task.abort())
}
