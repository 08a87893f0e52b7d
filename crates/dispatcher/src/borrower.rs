//! The processes that sockets are lent to, and how many each may be sent.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use casemate_wire::control::Instance;
use tokio::sync::Notify;

use crate::client::Client;
use crate::relay::Streams;
use crate::service::Service;

/// The most sockets that one process has been sent and has not yet read from its channel.
const MAX_WINDOW: usize = 256;

/// Sockets that wait in a channel count against the sender's limit on descriptors. The windows add
/// up to this fraction of it, so that no stalled service stops handoff to the others.
const LIMIT_PER_WINDOWS: usize = 4;

/// One process of a service.
#[derive(Default)]
pub(crate) struct Borrower {
    /// Chosen for this process, and not yet sent to it.
    pub promised: RefCell<Vec<Client>>,
    /// Sent, by connection number.
    pub loans: RefCell<HashMap<u64, Client>>,
    /// How many more may be promised before the channel has to be seen empty.
    pub window: Cell<usize>,
    /// The requests that are relayed to it.
    pub streams: Streams,
    pub knows_routes: Cell<bool>,
    /// There is something to send.
    pub has_news: Notify,
    is_retired: Cell<bool>,
    on_retirement: Notify,
}

impl Borrower {
    pub(crate) fn load(&self) -> usize {
        self.promised.borrow().len() + self.loans.borrow().len()
    }

    pub(crate) fn has_room(&self) -> bool {
        self.window.get() > 0 && !self.is_retired()
    }

    pub(crate) fn lend(&self, client: Client) {
        self.window.set(self.window.get() - 1);
        self.promised.borrow_mut().push(client);
        self.has_news.notify_one();
    }

    pub(crate) fn announce_routes(&self) {
        self.knows_routes.set(false);
        self.has_news.notify_one();
    }

    /// Ends its leases and lends it nothing more. Gives back what it was only promised.
    pub(crate) fn retire(&self) -> Vec<Client> {
        self.is_retired.set(true);
        self.on_retirement.notify_one();
        self.announce_routes();
        self.promised.take()
    }

    pub(crate) fn is_retired(&self) -> bool {
        self.is_retired.get()
    }

    /// Waits for the next call to [`Borrower::retire`]. Cancel-safe.
    pub(crate) async fn retirement(&self) {
        self.on_retirement.notified().await;
    }
}

/// A relayed request's part of a process's load, until this is dropped.
pub(crate) struct Place {
    pub borrower: Rc<Borrower>,
}

impl Place {
    /// Call it when the response begins.
    pub(crate) fn answered(&mut self) {}
}

/// A process with an open channel.
#[derive(Clone)]
pub(crate) struct Process {
    pub instance: Instance,
    pub service: Rc<Service>,
    pub borrower: Rc<Borrower>,
}

/// Every process with an open channel, even if its service is no longer in the settings.
pub(crate) struct Processes {
    all: RefCell<Vec<Process>>,
    descriptors: usize,
}

impl Processes {
    /// `descriptors` is the dispatcher's limit on open ones.
    pub(crate) fn new(descriptors: usize) -> Self {
        let all = RefCell::default();
        Self { all, descriptors }
    }

    pub(crate) fn add(&self, process: &Process) {
        self.all.borrow_mut().push(process.clone());
        let window = self.share();
        for other in self.all.borrow().iter() {
            other.borrower.window.update(|own| own.min(window));
        }
        process.borrower.window.set(self.window(process));
        process.service.add(process.borrower.clone());
    }

    pub(crate) fn remove(&self, process: &Process) {
        let is_other = |other: &Process| !Rc::ptr_eq(&other.borrower, &process.borrower);
        self.all.borrow_mut().retain(is_other);
        process.service.remove(&process.borrower);
    }

    pub(crate) fn matching(&self, is_wanted: impl Fn(&Process) -> bool) -> Vec<Process> {
        let all = self.all.borrow();
        all.iter()
            .filter(|process| is_wanted(process))
            .cloned()
            .collect()
    }

    /// How many sockets a process may be sent when its channel is empty.
    pub(crate) fn window(&self, process: &Process) -> usize {
        self.share().min(process.service.queue_limit())
    }

    fn share(&self) -> usize {
        let processes = self.all.borrow().len().max(1);
        (self.descriptors / LIMIT_PER_WINDOWS / processes).clamp(1, MAX_WINDOW)
    }
}
