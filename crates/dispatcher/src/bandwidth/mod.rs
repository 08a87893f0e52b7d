//! Holds responses to the bandwidth of their rules, their class and the listener.
//!
//! - `limits`: what the launcher says of them.
//! - `scheduler`: takes each response's bytes through a `gate` for each limit, which has a `bucket`.
//!
//! Those are given the time. Here are the timer, and each response's [`Pace`]. Bytes wait in the
//! relay's window, so a response that is held back holds its service back, and takes no more memory.

mod bucket;
mod gate;
mod limits;
mod scheduler;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

use casemate_child::meter::{Overhead, metered};
use casemate_route::HeadScanner;
use tokio::sync::Notify;
use tokio::task::spawn_local;
use tokio::time::{Instant, timeout_at};

use self::gate::FlowId;
pub use self::limits::{Bandwidth, ClassBandwidth, RouteBandwidth};
use self::scheduler::Scheduler;
use crate::client::Origin;
use crate::reception::Reception;
use crate::rules::{Coverage, Readings};
use crate::service::Service;

pub(crate) struct Shaper {
    scheduler: RefCell<Scheduler<Rc<Allowance>>>,
    /// For each of the scheduler's rules. One with none covers every request.
    coverages: RefCell<Vec<Option<Coverage>>>,
    began: Instant,
    /// When the scheduler is next to be run, if anything waits.
    due: Cell<Option<Duration>>,
    is_timed: Cell<bool>,
    due_sooner: Notify,
}

impl Reception {
    /// Whether this client's socket must be kept from the service. One that has a limited route is
    /// relayed to whoever asks.
    pub(crate) fn relays(&self, service: &Service, origin: Origin) -> bool {
        let scheduler = self.shaper.scheduler.borrow();
        service.is_relayed()
            || (scheduler.has_limits() && scheduler.limits_class(self.classify(origin).class))
    }

    /// For the response to the request with this `head`, if any limit covers it. A reload or a
    /// demotion may have changed the client's class since it asked.
    pub(crate) fn pace(&self, head: &[u8], origin: Origin) -> Option<Pace> {
        let has_limits = self.shaper.scheduler.borrow().has_limits();
        has_limits.then(|| self.shaper.pace(head, self.classify(origin).class))?
    }
}

impl Shaper {
    pub(crate) fn new(limits: &Bandwidth) -> Rc<Self> {
        let shaper = Rc::new(Self {
            scheduler: RefCell::default(),
            coverages: RefCell::default(),
            began: Instant::now(),
            due: Cell::new(None),
            is_timed: Cell::new(false),
            due_sooner: Notify::new(),
        });
        shaper.apply(limits);
        shaper
    }

    pub(crate) fn apply(self: &Rc<Self>, limits: &Bandwidth) {
        (self.scheduler.borrow_mut()).apply(limits, self.began.elapsed(), Allowance::add);
        let coverage = |routes: &[String]| (!routes.is_empty()).then(|| Coverage::new(routes));
        (self.coverages).replace(self.scheduler.borrow().rules().map(coverage).collect());
        self.run();
    }

    fn pace(self: &Rc<Self>, head: &[u8], class: u8) -> Option<Pace> {
        let mut scheduler = self.scheduler.borrow_mut();
        let coverages = self.coverages.borrow();
        let head = (!coverages.is_empty()).then(|| HeadScanner::default().scan(head));
        let head = head.and_then(Result::ok).flatten();
        let readings = head.as_ref().map(Readings::of);
        let is_under = |rule: usize| match (&coverages[rule], &readings) {
            (Some(coverage), Some(readings)) => coverage.covers(readings),
            // The head was routed, so it can be read. If it could not, every rule would cover it.
            _ => true,
        };
        let mut allowance = None;
        let flow = scheduler.open(class, is_under, || {
            Rc::clone(allowance.insert(Rc::default()))
        })?;
        Some(Pace {
            shaper: self.clone(),
            flow,
            allowance: allowance?,
            offered: 0,
        })
    }

    fn run(self: &Rc<Self>) {
        let due = (self.scheduler.borrow_mut()).run(self.began.elapsed(), Allowance::add);
        let before = self.due.replace(due);
        if due.is_some() && !self.is_timed.replace(true) {
            spawn_local(metered(Overhead::Connections, self.clone().keep_time()));
        } else if due.is_some_and(|due| before.is_none_or(|before| due < before)) {
            self.due_sooner.notify_waiters();
        }
    }

    async fn keep_time(self: Rc<Self>) {
        while let Some(due) = self.due.get() {
            let _ = timeout_at(self.began + due, self.due_sooner.notified()).await;
            self.run();
        }
        self.is_timed.set(false);
    }
}

/// What a response may send now.
#[derive(Default)]
struct Allowance {
    bytes: Cell<usize>,
    waker: Cell<Option<Waker>>,
}

impl Allowance {
    fn add(self: &Rc<Self>, bytes: usize) {
        self.bytes.update(|allowed| allowed + bytes);
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}

/// One response's place under its limits, until this is dropped.
pub(crate) struct Pace {
    shaper: Rc<Shaper>,
    flow: FlowId,
    allowance: Rc<Allowance>,
    /// And not yet spent, whether they are allowed or still wait.
    offered: usize,
}

impl Pace {
    /// `unspent` is all that the response has to send. `waker` is woken when more of it is allowed.
    pub(crate) fn offer(&mut self, unspent: usize, waker: &Waker) {
        self.allowance.waker.set(None);
        if unspent > self.offered {
            let more = unspent - std::mem::replace(&mut self.offered, unspent);
            (self.shaper.scheduler.borrow_mut()).offer(self.flow, more, Allowance::add);
            self.shaper.run();
        }
        (self.allowance.waker).set(self.is_holding().then(|| waker.clone()));
    }

    pub(crate) fn allowed(&self) -> usize {
        self.allowance.bytes.get()
    }

    /// No more than is allowed.
    pub(crate) fn spend(&mut self, bytes: usize) {
        self.allowance.bytes.update(|allowed| allowed - bytes);
        self.offered -= bytes;
    }

    /// Whether some of what was offered waits for a limit.
    pub(crate) fn is_holding(&self) -> bool {
        self.allowed() < self.offered
    }
}

impl Drop for Pace {
    fn drop(&mut self) {
        self.shaper.scheduler.borrow_mut().close(self.flow);
    }
}
