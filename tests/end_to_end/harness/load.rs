//! An errand that is repeated while a test does something else. A panic in it fails the test.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::{self, ScopedJoinHandle};

use super::{pause, wait_until};

pub(crate) struct Load<'scope> {
    /// Each with its count of finished errands.
    clients: Vec<(ScopedJoinHandle<'scope, ()>, &'scope AtomicUsize)>,
    is_over: &'scope AtomicBool,
}

impl Load<'_> {
    /// Runs `test` beside three clients.
    pub(crate) fn during<T>(errand: impl Fn() + Sync, test: impl FnOnce(&Load<'_>) -> T) -> T {
        Self::of([&errand; 3], test)
    }

    /// Runs `test` beside a client for each errand.
    pub(super) fn of<T, const N: usize>(
        errands: [impl FnMut() + Send; N],
        test: impl FnOnce(&Load<'_>) -> T,
    ) -> T {
        let counts = [const { AtomicUsize::new(0) }; N];
        let is_over = &AtomicBool::new(false);
        thread::scope(|scope| {
            let clients = counts.iter().zip(errands).map(|(count, mut errand)| {
                let client = scope.spawn(move || {
                    while !is_over.load(Ordering::Relaxed) {
                        errand();
                        count.fetch_add(1, Ordering::Relaxed);
                        // Other tests share the processors.
                        pause(1);
                    }
                });
                (client, count)
            });
            let clients = clients.collect();
            let load = Load { clients, is_over };
            load.flows();
            let result = test(&load);
            load.flows();
            result
        })
    }

    /// Returns when every client has begun and finished another errand.
    #[track_caller]
    pub(crate) fn flows(&self) {
        for (client, count) in &self.clients {
            let before = count.load(Ordering::Relaxed);
            wait_until("a client to be served", || {
                assert!(!client.is_finished(), "a request failed");
                count.load(Ordering::Relaxed) > before + 1
            });
        }
    }
}

impl Drop for Load<'_> {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Relaxed);
    }
}
