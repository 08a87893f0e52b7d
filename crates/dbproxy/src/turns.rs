//! Whose calls a free worker takes: those of the service that holds the fewest workers, and then of
//! the one that has had the least of their time.

use std::cell::{Cell, RefCell};
use std::ops::Index;
use std::rc::Rc;
use std::time::Duration;

use casemate_backend::{Access, Isolation};
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::link::Link;
use crate::restraint::{self, Reading};
use crate::transaction::Transaction;

/// Reads and writes have their own workers, so neither waits for the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lane {
    Read,
    Write,
}

impl Lane {
    pub(crate) fn access(self) -> Access {
        match self {
            Self::Read => Access::Read,
            Self::Write => Access::Write,
        }
    }

    /// For several statements. MySQL's serialisable reads would lock rows against writers.
    pub(crate) fn isolation(self) -> Isolation {
        match self {
            Self::Read => Isolation::Snapshot,
            Self::Write => Isolation::Serializable,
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
    /// Those of `workers` that its transactions hold.
    transactions: Cell<usize>,
    /// Its workers' time. Idleness saves none up: it is never taken to be below [`Crew::floor`].
    time: Cell<Duration>,
}

/// The workers of one lane.
#[derive(Default)]
struct Crew {
    connected: Cell<usize>,
    busy: Cell<usize>,
    /// Those of `busy` that services' transactions hold.
    transactions: Cell<usize>,
    /// [`Usage::time`] of the service that had the last turn, as that began.
    floor: Cell<Duration>,
    on_work: Notify,
}

#[derive(Default)]
pub(crate) struct Turns {
    links: RefCell<Vec<Rc<Link>>>,
    crews: ByLane<Crew>,
    slow_readers: usize,
    /// How many turns there have been.
    clock: Cell<u64>,
    /// A link has left, a worker has connected or lost its connection, or the proxy has closed.
    on_change: Notify,
    is_closed: Cell<bool>,
}

/// The right to run some of a link's waiting calls, or one of its transactions.
pub(crate) struct Turn<'a> {
    pub(crate) link: Rc<Link>,
    pub(crate) transaction: Option<Rc<Transaction>>,
    pub(crate) began: Instant,
    lane: Lane,
    reading: Option<Reading>,
    turns: &'a Turns,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let (usage, crew) = (
            &self.link.service.usage[self.lane],
            &self.turns.crews[self.lane],
        );
        usage.workers.update(|workers| workers - 1);
        let took = self.began.elapsed();
        usage.time.update(|time| time + took);
        if let Some(reading) = &self.reading {
            reading.end(&self.link.service.pace, took);
        }
        crew.busy.update(|busy| busy - 1);
        if self.transaction.is_some() {
            usage.transactions.update(|open| open - 1);
            crew.transactions.update(|open| open - 1);
        }
    }
}

impl Turns {
    pub(crate) fn new(slow_readers: usize) -> Self {
        Self {
            slow_readers,
            ..Self::default()
        }
    }

    pub(crate) fn join(&self, link: Rc<Link>) {
        self.links.borrow_mut().push(link);
    }

    pub(crate) fn leave(&self, link: &Rc<Link>) {
        self.links.borrow_mut().retain(|l| !Rc::ptr_eq(l, link));
        link.abandon();
        self.on_change.notify_waiters();
    }

    pub(crate) fn links(&self) -> Vec<Rc<Link>> {
        self.links.borrow().clone()
    }

    /// A worker says so whenever it gains or loses its connection.
    pub(crate) fn count_worker(&self, lane: Lane, is_connected: bool) {
        let connected = &self.crews[lane].connected;
        connected.update(|count| if is_connected { count + 1 } else { count - 1 });
        self.on_change.notify_waiters();
        self.wake();
    }

    /// Waits until the lane has some worker with a connection, or has none. Cancel-safe.
    pub(crate) async fn staffed(&self, lane: Lane, is_staffed: bool) {
        while (self.crews[lane].connected.get() > 0) != is_staffed {
            self.on_change.notified().await;
        }
    }

    /// Wakes a worker in each lane that has work: the last to rest, whose caches are warm.
    pub(crate) fn wake(&self) {
        for lane in [Lane::Read, Lane::Write] {
            if self.due(lane).is_some() {
                self.crews[lane].on_work.notify_last();
            }
        }
    }

    /// Nothing once the proxy has closed. Cancel-safe.
    pub(crate) async fn next(&self, lane: Lane) -> Option<Turn<'_>> {
        let crew = &self.crews[lane];
        while !self.is_closed.get() {
            let Some(link) = self.due(lane) else {
                crew.on_work.notified().await;
                continue;
            };
            let transaction = self.take_transaction(&link, lane);
            self.clock.update(|clock| clock + 1);
            link.last_turn[lane].set(self.clock.get());
            let usage = &link.service.usage[lane];
            usage.workers.update(|workers| workers + 1);
            usage.time.update(|time| time.max(crew.floor.get()));
            crew.floor.set(usage.time.get());
            crew.busy.update(|busy| busy + 1);
            if transaction.is_some() {
                usage.transactions.update(|open| open + 1);
                crew.transactions.update(|open| open + 1);
            }
            let is_read = lane == Lane::Read && transaction.is_none();
            let (reading, began) = (is_read.then(|| self.begin_read(&link)), Instant::now());
            link.service.pace.last_turn.set(Some(began));
            return Some(Turn {
                link,
                transaction,
                began,
                reading,
                lane,
                turns: self,
            });
        }
        None
    }

    /// The place of the link's oldest plain call that may run now.
    fn next_call(&self, link: &Link, lane: Lane) -> Option<usize> {
        match lane {
            Lane::Read => restraint::next_read(link, &self.links.borrow(), self.slow_readers),
            Lane::Write => link.waiting[lane].borrow().front().map(|_| 0),
        }
    }

    /// Puts that call first, for the worker to take.
    fn begin_read(&self, link: &Link) -> Reading {
        // A rival can only have fallen idle since the link was found due.
        let place = self.next_call(link, Lane::Read).expect("the link is due");
        let mut waiting = link.waiting[Lane::Read].borrow_mut();
        (0..place)
            .rev()
            .for_each(|earlier| waiting.swap(earlier, earlier + 1));
        Reading::begin(&link.service.pace, waiting[0].binding.clone())
    }

    fn due(&self, lane: Lane) -> Option<Rc<Link>> {
        let (links, crew) = (self.links.borrow(), &self.crews[lane]);
        let free = crew.connected.get().saturating_sub(crew.busy.get());
        let may_run = |link: &&Rc<Link>| {
            let has_work = self.next_call(link, lane).is_some()
                || (!link.transactions.borrow().is_empty()
                    && self.has_room_for_transaction(link, lane));
            // So slow statements leave a worker for a service that comes with a quick one. The
            // next to come may be slow too, so one that is alone leaves two if two could come.
            let held = link.service.usage[lane].workers.get();
            let leaves_enough = || match free {
                0 | 1 => false,
                2 => held < crew.busy.get() || !has_two_rivals(&links, link),
                _ => true,
            };
            has_work && !link.is_stalled() && (held == 0 || leaves_enough())
        };
        let rank = |link: &&Rc<Link>| {
            let Usage { workers, time, .. } = &link.service.usage[lane];
            (
                workers.get(),
                time.get().max(crew.floor.get()),
                link.last_turn[lane].get(),
            )
        };
        links.iter().filter(may_run).min_by_key(rank).cloned()
    }

    /// Where there are workers enough, transactions leave one for plain calls, and a service that
    /// has one open leaves another for the transaction of a service that has none.
    fn has_room_for_transaction(&self, link: &Link, lane: Lane) -> bool {
        let (crew, own) = (
            &self.crews[lane],
            link.service.usage[lane].transactions.get(),
        );
        let (open, spared) = (crew.transactions.get(), if own > 0 { 2 } else { 1 });
        lane == link.transaction_lane && (open == 0 || open + spared < crew.connected.get())
    }

    /// The link's oldest waiting transaction, unless a plain call has waited longer.
    fn take_transaction(&self, link: &Link, lane: Lane) -> Option<Rc<Transaction>> {
        let call = self
            .next_call(link, lane)
            .map(|place| link.waiting[lane].borrow()[place].arrived);
        link.transactions.borrow_mut().pop_front_if(|oldest| {
            self.has_room_for_transaction(link, lane)
                && call.is_none_or(|call| oldest.first_call(|job| job.arrived) < Some(call))
        })
    }

    /// Waits until no channel is left. Cancel-safe.
    pub(crate) async fn deserted(&self) {
        while !self.links.borrow().is_empty() {
            self.on_change.notified().await;
        }
    }

    /// Stops what still runs, and sends the workers home.
    pub(crate) fn close(&self) {
        self.is_closed.set(true);
        self.links.take().iter().for_each(|link| link.abandon());
        self.crews
            .0
            .iter()
            .for_each(|crew| crew.on_work.notify_waiters());
        self.on_change.notify_waiters();
    }

    /// Cancel-safe.
    pub(crate) async fn closed(&self) {
        while !self.is_closed.get() {
            self.on_change.notified().await;
        }
    }
}

fn has_two_rivals(links: &[Rc<Link>], link: &Link) -> bool {
    let services = links.iter().map(|link| Rc::as_ptr(&link.service));
    let mut rivals = services.filter(|&service| service != Rc::as_ptr(&link.service));
    let first = rivals.next();
    rivals.any(|other| Some(other) != first)
}
