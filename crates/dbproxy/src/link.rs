//! One channel's grants, its unanswered calls and unsent replies, and the limits on both.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::time::Instant;

use casemate_wire::database::{CallId, Cost, Failure, FromProxy, MAX_CALLS, Output, Reply, Value};
use casemate_wire::{SendError, Sender, Writer};
use tokio::sync::Notify;

use crate::binding::Binding;
use crate::catalog::Entry;
use crate::merge;
use crate::service::Service;
use crate::sqlite::Interrupt;
use crate::turns::{ByLane, Lane};

/// The most memory in the arguments of unanswered calls. Past it, calls are refused.
pub(crate) const MAX_ARGUMENT_BYTES: usize = 32 * 1024 * 1024;

/// With this many bytes of replies unsent, the channel is not read and its calls are not run. Only
/// the results of statements that are already running can add to them.
const UNSENT_REPLIES: usize = 1024 * 1024;

/// A call that was admitted.
pub(crate) struct Job {
    pub(crate) id: CallId,
    pub(crate) entry: Rc<Entry>,
    pub(crate) binding: Rc<Binding>,
    /// In the procedure's order.
    pub(crate) arguments: Vec<Value>,
    pub(crate) deadline: Instant,
    /// Not zero once it has run, and a call that has run does not merge again.
    pub(crate) cost: Cost,
}

impl Job {
    pub(crate) fn new(
        id: CallId,
        entry: Rc<Entry>,
        binding: Rc<Binding>,
        arguments: Vec<Value>,
        deadline: Instant,
    ) -> Self {
        Self {
            id,
            entry,
            binding,
            arguments,
            deadline,
            cost: Cost::default(),
        }
    }

    fn size(&self) -> usize {
        self.arguments.iter().map(Value::size).sum()
    }
}

enum Progress {
    /// Waiting, or in a merged statement, which one caller may not interrupt.
    Admitted,
    Running(Interrupt),
    Cancelled,
}

pub(crate) struct Link {
    pub(crate) service: Rc<Service>,
    pub(crate) last_turn: ByLane<Cell<u64>>,
    /// By number in the catalog.
    granted: Vec<bool>,
    sender: Sender<FromProxy>,
    unanswered: RefCell<HashMap<CallId, Progress>>,
    argument_bytes: Cell<usize>,
    waiting: ByLane<RefCell<VecDeque<Job>>>,
    is_stalled: Cell<bool>,
    on_stall: Notify,
}

impl Link {
    pub(crate) fn new(service: Rc<Service>, granted: Vec<bool>, writer: Writer<FromProxy>) -> Self {
        Self {
            service,
            granted,
            last_turn: ByLane::default(),
            // No reply is ever dropped: stalling is what bounds them.
            sender: writer.share(usize::MAX),
            unanswered: RefCell::default(),
            argument_bytes: Cell::new(0),
            waiting: ByLane::default(),
            is_stalled: Cell::new(false),
            on_stall: Notify::new(),
        }
    }

    pub(crate) fn check_grant(&self, entry: &Entry) -> Result<(), Failure> {
        if self.granted[entry.number] {
            return Ok(());
        }
        self.service.log_denial(entry);
        Err(Failure::Denied)
    }

    pub(crate) fn is_unanswered(&self, id: CallId) -> bool {
        self.unanswered.borrow().contains_key(&id)
    }

    pub(crate) fn admit(&self, job: Job) -> Result<(), Failure> {
        let mut unanswered = self.unanswered.borrow_mut();
        let bytes = self.argument_bytes.get() + job.size();
        if unanswered.len() >= MAX_CALLS || bytes > MAX_ARGUMENT_BYTES {
            return Err(Failure::Overloaded);
        }
        self.argument_bytes.set(bytes);
        unanswered.insert(job.id, Progress::Admitted);
        self.waiting[job.entry.lane].borrow_mut().push_back(job);
        Ok(())
    }

    pub(crate) fn has_work(&self, lane: Lane) -> bool {
        !self.is_stalled() && !self.waiting[lane].borrow().is_empty()
    }

    /// The oldest waiting call, and those that can share its statement.
    pub(crate) fn take(&self, lane: Lane) -> Vec<Job> {
        merge::gather(&mut self.waiting[lane].borrow_mut())
    }

    /// Makes these the oldest waiting calls again.
    pub(crate) fn put_back(&self, jobs: Vec<Job>) {
        for job in jobs.into_iter().rev() {
            self.waiting[job.entry.lane].borrow_mut().push_front(job);
        }
    }

    /// From now until its answer, cancelling this call interrupts the statement.
    pub(crate) fn running(&self, id: CallId, interrupt: Interrupt) {
        let mut unanswered = self.unanswered.borrow_mut();
        unanswered.insert(id, Progress::Running(interrupt));
    }

    pub(crate) fn cancel(&self, id: CallId) {
        if let Some(progress) = self.unanswered.borrow_mut().get_mut(&id) {
            progress.cancel();
        }
    }

    pub(crate) fn is_cancelled(&self, id: CallId) -> bool {
        matches!(self.unanswered.borrow().get(&id), Some(Progress::Cancelled))
    }

    /// For a link that gets no more turns.
    pub(crate) fn abandon(&self) {
        let mut unanswered = self.unanswered.borrow_mut();
        unanswered.values_mut().for_each(Progress::cancel);
        unanswered.clear();
    }

    pub(crate) fn answer(&self, job: &Job, outcome: Result<Output, Failure>) {
        self.unanswered.borrow_mut().remove(&job.id);
        self.argument_bytes.update(|bytes| bytes - job.size());
        self.reply(job.id, job.cost, outcome);
    }

    /// Answers a call that was not admitted.
    pub(crate) fn refuse(&self, id: CallId, failure: Failure) {
        self.reply(id, Cost::default(), Err(failure));
    }

    fn reply(&self, id: CallId, cost: Cost, outcome: Result<Output, Failure>) {
        let reply = FromProxy::Reply(Reply { id, cost, outcome });
        match self.sender.send(&reply) {
            Err(SendError::TooLarge(_)) => self.reply(id, cost, Err(Failure::TooLarge)),
            // The session learns of a closed channel by reading it.
            Ok(()) | Err(SendError::Closed | SendError::Full) => {}
        }
        if self.sender.unsent() >= UNSENT_REPLIES && !self.is_stalled.replace(true) {
            self.on_stall.notify_waiters();
        }
    }

    pub(crate) fn is_stalled(&self) -> bool {
        self.is_stalled.get()
    }

    /// Waits until too many replies are unsent. Cancel-safe.
    pub(crate) async fn stalled(&self) {
        while !self.is_stalled() {
            self.on_stall.notified().await;
        }
    }

    /// Waits until all replies are written, which ends a stall. Cancel-safe.
    pub(crate) async fn caught_up(&self) {
        self.sender.flushed().await;
        self.is_stalled.set(false);
    }
}

impl Progress {
    fn cancel(&mut self) {
        if let Self::Running(interrupt) = std::mem::replace(self, Self::Cancelled) {
            interrupt.fire();
        }
    }
}
