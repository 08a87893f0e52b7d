//! Keeps one service's slow reads off some of the machine's cores, while other services need them.
//! A free worker is of little use to a quick read if every core is taken.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use tokio::time::Instant;

use crate::binding::Binding;
use crate::link::Link;
use crate::turns::Lane;

/// A procedure is slow for a service if its last read took longer than this.
const SLOW: Duration = Duration::from_millis(20);

/// A service is taken to need the machine for this long after each of its turns.
const ACTIVE: Duration = Duration::from_secs(10);

/// How many of a restrained service's waiting calls are looked through for a quick one.
const REACH: usize = 64;

/// What a service has lately had of the machine.
#[derive(Default)]
pub(crate) struct Pace {
    slow_reads: Cell<usize>,
    pub(crate) last_turn: Cell<Option<Instant>>,
}

/// A read that is running.
pub(crate) struct Reading {
    binding: Rc<Binding>,
    was_slow: bool,
}

/// The place of the link's oldest read that may run now. `most` is how many slow ones may at once.
pub(crate) fn next_read(link: &Link, links: &[Rc<Link>], most: usize) -> Option<usize> {
    let is_active = |other: &Rc<Link>| {
        let last_turn = other.service.pace.last_turn.get();
        !Rc::ptr_eq(&other.service, &link.service)
            && last_turn.is_some_and(|at| at.elapsed() < ACTIVE)
    };
    let waiting = link.waiting[Lane::Read].borrow();
    let is_restrained = !waiting.is_empty()
        && link.service.pace.slow_reads.get() >= most
        && links.iter().any(is_active);
    waiting
        .iter()
        .take(REACH)
        .position(|job| !(is_restrained && job.binding.is_slow.get()))
}

impl Reading {
    pub(crate) fn begin(pace: &Pace, binding: Rc<Binding>) -> Self {
        let was_slow = binding.is_slow.get();
        pace.slow_reads
            .update(|reads| reads + usize::from(was_slow));
        Self { binding, was_slow }
    }

    pub(crate) fn end(&self, pace: &Pace, took: Duration) {
        pace.slow_reads
            .update(|reads| reads - usize::from(self.was_slow));
        self.binding.is_slow.set(took > SLOW);
    }
}
