//! Work that is done for several payers at once, and shared out afterwards.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::time::Duration;

use super::{Payer, nanos, with_clock};

/// CPU time that has been measured, and not yet paid. What is never paid stays unaccounted.
#[derive(Default)]
pub struct Kitty {
    held: Cell<u64>,
    /// During a poll: the thread's working time when that was last counted.
    counted: Cell<u64>,
}

impl Kitty {
    /// Each poll of `future` goes into the kitty. It must open no span of its own.
    pub async fn run<F: Future>(&self, future: F) -> F::Output {
        let mut future = pin!(future);
        poll_fn(|cx| {
            let span = super::enter(Payer::Kitty);
            self.counted.set(span.began);
            let poll = future.as_mut().poll(cx);
            let began = span.began;
            self.count(began + nanos(span.end()));
            poll
        })
        .await
    }

    /// Empties it, from inside [`Kitty::run`]. All of that is for [`pay`].
    pub fn take(&self) -> Duration {
        self.count(nanos(super::worked()));
        Duration::from_nanos(self.held.take())
    }

    fn count(&self, worked: u64) {
        let more = worked.saturating_sub(self.counted.replace(worked));
        self.held.update(|held| held + more);
    }
}

/// Charges time that was taken from a [`Kitty`]. It loses its part of any preemption, as a span does.
pub fn pay(payer: impl Into<Payer>, time: Duration) {
    let payer = payer.into();
    with_clock(|clock| clock.pay(payer, nanos(time)));
}
