//! What all of a dispatcher's connections share, and the seating of a new one.

#[cfg(test)]
mod tests;

use std::cell::{Cell, Ref, RefCell};
use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use casemate_wire::{RequestId, Scheme, Socket};
use rustix::net::{SendFlags, send};
use rustix::process::{Resource, getrlimit};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};

use crate::borrower::Processes;
use crate::client::{Client, Origin};
use crate::packaging::Packaging;
use crate::range::Range;
use crate::refusal::Refusal;
use crate::routing::Routing;
use crate::rules::Rules;
use crate::service::Service;
use crate::switchboard::Switchboard;
use crate::throttle::Throttle;
use crate::tls::Keyring;
use crate::{Settings, balancer};

/// How long an idle connection is kept once the dispatcher is stopping. A client that is busy sends
/// its next request within this, even from far away, and is told in the response to close.
const LAST_CALL: Duration = Duration::from_secs(1);

/// How often a stopping dispatcher looks whether its last connection has closed.
const DRAIN_CHECK: Duration = Duration::from_millis(10);

pub(crate) struct Reception {
    pub processes: Processes,
    /// As at its start. It may be sent the settings of a successor that differs in this.
    pub is_tls: bool,
    pub keyring: Keyring,
    pub switchboard: Switchboard,
    routing: RefCell<Routing>,
    pub packaging: Packaging,
    pub rules: RefCell<Rules>,
    /// Rate limits tell the time from this.
    pub began: Instant,
    /// For the line about a balancer that sends no PROXY header.
    pub bad_headers: Throttle,
    next_connection: Cell<u64>,
    stopping: watch::Sender<bool>,
    /// Every idle connection waits on this, which takes less memory than to wait on `stopping`.
    on_stop: Notify,
}

impl Reception {
    pub(crate) fn new(settings: Settings) -> Rc<Self> {
        let limit = getrlimit(Resource::Nofile).current;
        let descriptors = limit.map_or(usize::MAX, |limit| limit as usize);
        let mut rules = Rules::default();
        rules.replace(&settings.rules);
        Rc::new(Self {
            processes: Processes::new(descriptors),
            is_tls: settings.is_tls,
            keyring: Keyring::default(),
            switchboard: Switchboard::default(),
            routing: RefCell::new(Routing::new(settings, &mut Default::default())),
            packaging: Packaging::new(descriptors),
            rules: RefCell::new(rules),
            began: Instant::now(),
            bad_headers: Throttle::default(),
            next_connection: Cell::new(RandomState::new().hash_one(())),
            stopping: watch::Sender::new(false),
            on_stop: Notify::new(),
        })
    }

    pub(crate) fn routing(&self) -> Ref<'_, Routing> {
        self.routing.borrow()
    }

    pub(crate) fn service(&self, name: &str) -> Option<Rc<Service>> {
        self.routing().services.get(name).cloned()
    }

    pub(crate) fn is_stopping(&self) -> bool {
        *self.stopping.borrow()
    }

    /// Gives back the services that the new settings do not have.
    pub(crate) fn replace_routing(&self, settings: Settings) -> Vec<Rc<Service>> {
        self.rules.borrow_mut().replace(&settings.rules);
        let mut known = std::mem::take(&mut self.routing.borrow_mut().services);
        self.routing.replace(Routing::new(settings, &mut known));
        known.into_values().collect()
    }

    /// Ends every lease, and has each connection closed after its next response.
    pub(crate) fn stop(&self) {
        self.stopping.send_replace(true);
        self.on_stop.notify_waiters();
        self.routing()
            .services
            .values()
            .for_each(|service| service.announce_routes());
    }

    /// Waits until the last connection has closed. Cancel-safe.
    pub(crate) async fn drained(&self) {
        while self.packaging.seats.connections() > 0 {
            sleep(DRAIN_CHECK).await;
        }
    }

    pub(crate) fn welcome(self: &Rc<Self>, socket: OwnedFd, address: SocketAddr) {
        let range = self.seat_range(address.ip());
        let refusal = match self.packaging.is_full() {
            true if self.bars(address.ip()) => Some(Refusal::Forbidden),
            true if !self.displace(range) => Some(Refusal::Busy),
            _ => None,
        };
        let mut client = self.seat(Arc::new(socket), address, range);
        // The listener defers each connection until it has sent something, so the head is usually
        // here. If this fails, the next read finds out why.
        let _ = client.socket.receive(&mut client.unread);
        let is_plain =
            !self.is_tls && !balancer::expects_header(&self.routing().settings, address.ip());
        match (refusal, is_plain) {
            (None, true) => self.attend(client),
            (None, false) => self.open(client),
            // There is no descriptor to spare for waiting on this client.
            (Some(refusal), true) => {
                let answer = refusal.answer_briefly(&client);
                let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
                let _ = send(&client.socket, &answer.bytes, flags);
            }
            (Some(_), false) => {}
        }
    }

    /// For a caller's channel, which is not TCP.
    pub(crate) fn seat_caller(&self, end: Arc<OwnedFd>, address: SocketAddr) -> Client {
        let mut client = self.seat(end.clone(), address, self.seat_range(address.ip()));
        client.socket = Socket::new(end);
        client
    }

    fn seat(&self, socket: Arc<OwnedFd>, address: SocketAddr, range: Option<Range>) -> Client {
        let connection = self.next_connection.get();
        self.next_connection.set(connection.wrapping_add(1));
        Client {
            seat: self.packaging.seats.seat(connection, &socket, range),
            socket: Socket::undivided(socket),
            tls: None,
            origin: Origin {
                address,
                scheme: Scheme::Http,
            },
            request: RequestId {
                connection,
                sequence: 0,
            },
            unread: Vec::new(),
            stopping: self.stopping.subscribe(),
        }
    }

    /// Waits for as long as a client may be waited for: `patience`, or less once it is stopping.
    pub(crate) async fn cutoff(&self, patience: Duration) {
        let mut timer = pin!(sleep(patience));
        if !self.is_stopping() {
            tokio::select! {
                biased;
                () = &mut timer => return,
                () = self.on_stop.notified() => {}
            }
        }
        let deadline = timer.deadline().min(Instant::now() + LAST_CALL);
        timer.as_mut().reset(deadline);
        timer.await;
    }
}
