//! Times what a thread does, and for whom, and reports it to the monitor.
//!
//! At any moment a thread works for one [`Payer`], or for none. Spans nest, and each moment is
//! charged to the innermost. Time that no span covers is charged to nobody, so that comparing the
//! sum with the kernel's figure is a check.
//!
//! On the event loop, each edge of a span costs one reading of the monotonic clock, and no lock or
//! system call. On any other thread, an outermost span also reads the CPU clock and takes a lock.
//!
//! - `ledger`: accounts, and their sums.
//! - `clock`: from readings of the clocks to CPU time.
//! - `task`: a future whose polls are spans.
//! - `kitty`: work that is shared out afterwards.
//! - `claims`: the accounts that a service names.
//! - `report`: the channel to the monitor.

mod claims;
mod clock;
mod kitty;
mod ledger;
mod report;
mod task;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub use casemate_wire::usage::{Figures, Overhead, nanos};

pub use crate::system::ThreadClock;
pub use claims::Claims;
use clock::{Clock, Kernel};
pub use kitty::{Kitty, pay};
pub use ledger::{Account, Payer, ServiceId};
pub use report::report;
pub(crate) use report::{connect, start};
pub use task::{Metered, metered};

static IS_OFF: AtomicBool = AtomicBool::new(false);

thread_local! {
    static CLOCK: RefCell<Clock<Kernel>> = const { RefCell::new(Clock::new(Kernel)) };
}

/// Gives the default if the meter is off, or the thread is being torn down.
fn with_clock<T: Default>(action: impl FnOnce(&mut Clock<Kernel>) -> T) -> T {
    if IS_OFF.load(Ordering::Relaxed) {
        return T::default();
    }
    let result = CLOCK.try_with(|clock| {
        let mut clock = clock.borrow_mut();
        let result = action(&mut clock);
        if clock.has_news_to_tell() {
            report::tell(&mut clock);
        }
        result
    });
    result.unwrap_or_default()
}

/// Charges `work` to `payer`, but for the spans inside it.
pub fn span<T>(payer: impl Into<Payer>, work: impl FnOnce() -> T) -> T {
    let _span = enter(payer);
    work()
}

/// Opens a span, which ends when it is dropped. Never hold one across an `await`.
pub fn enter(payer: impl Into<Payer>) -> Span {
    let payer = payer.into();
    let (outer, began) = with_clock(|clock| (clock.enter(payer), clock.worked()));
    Span {
        outer,
        began,
        _thread: PhantomData,
    }
}

#[must_use = "a span ends when it is dropped"]
pub struct Span {
    outer: Option<Payer>,
    began: u64,
    _thread: PhantomData<*const ()>,
}

impl Span {
    /// Gives the CPU time that it took, with the spans inside it. A preemption or a blocking call
    /// is in that only if it was shorter than a tenth of a millisecond.
    pub fn end(self) -> Duration {
        self.close().1
    }

    /// Also gives who was paying at its end.
    fn close(self) -> (Option<Payer>, Duration) {
        let (last, worked) = with_clock(|clock| (clock.leave(self.outer), clock.worked()));
        let took = Duration::from_nanos(worked.saturating_sub(self.began));
        std::mem::forget(self);
        (last, took)
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        with_clock(|clock| clock.leave(self.outer));
    }
}

/// The innermost span goes on, for another payer. A [`Metered`] future keeps that payer for its
/// later polls. Outside any span this does nothing.
pub fn switch(payer: impl Into<Payer>) {
    let payer = payer.into();
    with_clock(|clock| clock.switch(payer));
}

/// [`switch`], as of the last edge of a span: for work whose payer is known only once it is done,
/// such as reading and routing a head. It reads no clock.
pub fn claim(payer: impl Into<Payer>) {
    let payer = payer.into();
    with_clock(|clock| clock.claim(payer));
}

/// Who pays for what this thread is doing.
pub fn payer() -> Option<Payer> {
    with_clock(|clock| clock.payer())
}

/// This thread's working time until now. Only the difference of two readings, within one span,
/// means anything: it is what [`Span::end`] would give.
pub fn worked() -> Duration {
    Duration::from_nanos(with_clock(|clock| {
        clock.lap();
        clock.worked()
    }))
}

/// Adds what no span measures. Leave out CPU time that one has: it is charged already.
pub fn add(account: Account, figures: Figures) {
    with_clock(|clock| clock.ledger().add(account, figures));
}

/// Adds CPU time that was spent on a thread which has no spans, such as a library's.
pub fn add_cpu(payer: impl Into<Payer>, time: Duration) {
    let payer = payer.into();
    with_clock(|clock| clock.ledger().add_cpu(payer, nanos(time)));
}

/// For the runtime's hooks.
pub(crate) fn before_wait() {
    with_clock(Clock::before_wait);
}

pub(crate) fn after_wait() {
    with_clock(Clock::after_wait);
}
