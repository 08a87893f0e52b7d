//! One service as the dispatcher sees it: the connections that wait for it, and its processes.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use casemate_wire::control::Outlook;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep_until, timeout};

use crate::borrower::{Borrower, Place};
use crate::client::{Client, Origin};
use crate::refusal::Refusal;
use crate::tally::{Share, Tally};
use crate::{ServiceSettings, Settings};

/// How long a connection waits for a service that is starting, restarting or not reading.
const MAX_WAIT: Duration = Duration::from_secs(5);

/// The most bytes of requests that wait for one service.
const MAX_WAITING_BYTES: usize = 64 * 1024 * 1024;

#[derive(Default)]
pub(crate) struct Service {
    waiting: RefCell<VecDeque<Waiting>>,
    waiting_bytes: Tally,
    queue_limit: Cell<usize>,
    is_relayed: Cell<bool>,
    stall_timeout: Cell<Duration>,
    outlook: Cell<Outlook>,
    /// Whether a task is watching the clock for the waiting connections.
    timed: Cell<bool>,
    borrowers: RefCell<Vec<Rc<Borrower>>>,
}

struct Waiting {
    client: Client,
    deadline: Instant,
    _bytes: Share,
}

impl Service {
    pub(crate) fn queue_limit(&self) -> usize {
        self.queue_limit.get()
    }

    pub(crate) fn apply(&self, own: &ServiceSettings, _: &Settings) {
        self.queue_limit.set(own.queue);
        self.is_relayed.set(own.is_relayed);
        self.stall_timeout.set(own.stall_timeout);
    }

    pub(crate) fn is_relayed(&self) -> bool {
        self.is_relayed.get()
    }

    pub(crate) fn stall_timeout(&self) -> Duration {
        self.stall_timeout.get()
    }

    /// Waits for a relayed request's turn. `None` means that it must be routed anew, because the
    /// settings have changed. Cancel-safe.
    pub(crate) async fn admit(self: &Rc<Self>, origin: Origin) -> Option<Result<Place, Refusal>> {
        todo!()
    }

    pub(crate) fn set_outlook(&self, outlook: Outlook) {
        self.outlook.set(outlook);
    }

    /// The answer to every request, if it has no process to lend to and none is on its way.
    pub(crate) fn refusal(&self) -> Option<Refusal> {
        let refusal = match self.outlook.get() {
            Outlook::Expected => return None,
            Outlook::Broken => Refusal::Broken,
            Outlook::Stopped => Refusal::Stopped,
        };
        let borrowers = self.borrowers.borrow();
        borrowers
            .iter()
            .all(|borrower| borrower.is_retired())
            .then_some(refusal)
    }

    /// A service never holds more connections than remain free. So one that stalls takes at most
    /// half of the dispatcher's descriptors, a second half of the rest, and others always have some.
    pub(crate) fn has_room(&self, free_seats: usize) -> bool {
        let waiting = self.waiting.borrow().len();
        let lent: usize = self
            .borrowers
            .borrow()
            .iter()
            .map(|borrower| borrower.load())
            .sum();
        waiting < self.queue_limit.get()
            && self.waiting_bytes.get() < MAX_WAITING_BYTES
            && waiting + lent < free_seats
    }

    pub(crate) fn enqueue(self: &Rc<Self>, client: Client) {
        // Connections wait only while no process has room, so this overtakes nobody.
        if let Some(borrower) = self.least_loaded() {
            return borrower.lend(client);
        }
        self.waiting.borrow_mut().push_back(Waiting {
            deadline: Instant::now() + MAX_WAIT,
            _bytes: self.waiting_bytes.add(client.unread.len()),
            client,
        });
        if !self.timed.replace(true) {
            spawn_local(self.clone().expire());
        }
    }

    /// Call it whenever a process gains room.
    pub(crate) fn lend_waiting(&self) {
        while let Some(borrower) = self.least_loaded()
            && let Some(waiting) = self.waiting.borrow_mut().pop_front()
        {
            borrower.lend(waiting.client);
        }
    }

    pub(crate) fn take_waiting(&self) -> impl Iterator<Item = Client> + use<> {
        self.waiting
            .take()
            .into_iter()
            .map(|waiting| waiting.client)
    }

    pub(crate) fn add(&self, borrower: Rc<Borrower>) {
        self.borrowers.borrow_mut().push(borrower);
        self.lend_waiting();
    }

    pub(crate) fn remove(&self, borrower: &Rc<Borrower>) {
        self.borrowers
            .borrow_mut()
            .retain(|other| !Rc::ptr_eq(other, borrower));
    }

    pub(crate) fn announce_routes(&self) {
        self.borrowers
            .borrow()
            .iter()
            .for_each(|borrower| borrower.announce_routes());
    }

    fn least_loaded(&self) -> Option<Rc<Borrower>> {
        let borrowers = self.borrowers.borrow();
        let open = borrowers.iter().filter(|borrower| borrower.has_room());
        open.min_by_key(|borrower| borrower.load()).cloned()
    }

    async fn expire(self: Rc<Self>) {
        while let Some(deadline) = self.first_deadline() {
            sleep_until(deadline).await;
            let now = Instant::now();
            while let Some(late) = self
                .waiting
                .borrow_mut()
                .pop_front_if(|first| first.deadline <= now)
            {
                spawn_local(turn_away(late.client));
            }
        }
        self.timed.set(false);
    }

    fn first_deadline(&self) -> Option<Instant> {
        self.waiting.borrow().front().map(|first| first.deadline)
    }
}

async fn turn_away(mut client: Client) {
    let answer = Refusal::Busy.answer(&client, false);
    let _ = timeout(MAX_WAIT, client.write(&answer.bytes)).await;
    drop(answer);
    client.linger().await;
}
