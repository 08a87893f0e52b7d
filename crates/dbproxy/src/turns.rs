//! Whose calls a free worker takes: those of the service that has gone longest without a turn.

use std::cell::{Cell, RefCell};
use std::ops::Index;
use std::rc::Rc;

use tokio::sync::Notify;

use crate::link::Link;

/// Reads and writes have their own workers, so neither waits for the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lane {
    Read,
    /// SQLite takes one writer at a time, so this has one worker.
    Write,
}

impl Lane {
    /// Each is a thread. With more, busy cores would run smaller merged statements, not more calls.
    pub(crate) const READERS: usize = 4;

    /// The most workers that one service has at once. Its slow reads leave one for the others.
    fn share(self) -> usize {
        match self {
            Self::Read => Self::READERS - 1,
            Self::Write => 1,
        }
    }
}

#[derive(Default)]
pub(crate) struct ByLane<T>([T; 2]);

impl<T> Index<Lane> for ByLane<T> {
    type Output = T;

    fn index(&self, lane: Lane) -> &T {
        &self.0[lane as usize]
    }
}

/// What a service has had of one lane.
#[derive(Default)]
pub(crate) struct Usage {
    workers: Cell<usize>,
    last_turn: Cell<u64>,
}

#[derive(Default)]
pub(crate) struct Turns {
    links: RefCell<Vec<Rc<Link>>>,
    /// How many turns there have been.
    clock: Cell<u64>,
    on_work: ByLane<Notify>,
    on_leave: Notify,
    is_closed: Cell<bool>,
}

/// The right to run one statement for a link.
pub(crate) struct Turn {
    pub(crate) link: Rc<Link>,
    lane: Lane,
}

impl Drop for Turn {
    fn drop(&mut self) {
        let usage = &self.link.service.usage[self.lane];
        usage.workers.update(|workers| workers - 1);
    }
}

impl Turns {
    pub(crate) fn join(&self, link: Rc<Link>) {
        self.links.borrow_mut().push(link);
    }

    pub(crate) fn leave(&self, link: &Rc<Link>) {
        self.links.borrow_mut().retain(|l| !Rc::ptr_eq(l, link));
        link.abandon();
        self.on_leave.notify_waiters();
    }

    /// Wakes a worker in each lane that has work: the last to rest, whose caches are warm.
    pub(crate) fn wake(&self) {
        for lane in [Lane::Read, Lane::Write] {
            if self.due(lane).is_some() {
                self.on_work[lane].notify_last();
            }
        }
    }

    /// Nothing once the proxy has closed. Cancel-safe.
    pub(crate) async fn next(&self, lane: Lane) -> Option<Turn> {
        while !self.is_closed.get() {
            let Some(link) = self.due(lane) else {
                self.on_work[lane].notified().await;
                continue;
            };
            self.clock.update(|clock| clock + 1);
            let usage = &link.service.usage[lane];
            usage.workers.update(|workers| workers + 1);
            usage.last_turn.set(self.clock.get());
            link.last_turn[lane].set(self.clock.get());
            return Some(Turn { link, lane });
        }
        None
    }

    fn due(&self, lane: Lane) -> Option<Rc<Link>> {
        let links = self.links.borrow();
        let has_room = |link: &Link| link.service.usage[lane].workers.get() < lane.share();
        let ready = links.iter().filter(|l| l.has_work(lane) && has_room(l));
        let last_turns = |link: &&Rc<Link>| {
            let of_service = link.service.usage[lane].last_turn.get();
            (of_service, link.last_turn[lane].get())
        };
        ready.min_by_key(last_turns).cloned()
    }

    /// Waits until no channel is left. Cancel-safe.
    pub(crate) async fn deserted(&self) {
        while !self.links.borrow().is_empty() {
            self.on_leave.notified().await;
        }
    }

    /// Interrupts what still runs, and sends the workers home.
    pub(crate) fn close(&self) {
        self.is_closed.set(true);
        self.links.take().iter().for_each(|link| link.abandon());
        self.on_work.0.iter().for_each(Notify::notify_waiters);
    }
}
