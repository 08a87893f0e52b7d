//! Looks after a connection between requests: waits for a head, then queues the connection for its
//! service or refuses the request.

use std::cell::{Cell, Ref, RefCell};
use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::Duration;

use casemate_route::{HeadScanner, is_blank};
use casemate_wire::{RequestId, Scheme, Socket};
use rustix::net::{SendFlags, send};
use rustix::process::{Resource, getrlimit};
use tokio::sync::watch;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::Settings;
use crate::borrower::Processes;
use crate::client::{Client, Origin};
use crate::refusal::Refusal;
use crate::routing::Routing;
use crate::service::Service;
use crate::tally::Tally;

/// The most bytes in all unfinished heads together.
const MAX_UNFINISHED: usize = 256 * 1024 * 1024;

/// How long an idle connection is kept once the dispatcher is stopping. A client that is busy sends
/// its next request within this, even from far away, and is told in the response to close.
const LAST_CALL: Duration = Duration::from_secs(1);

/// How often a stopping dispatcher looks whether its last connection has closed.
const DRAIN_CHECK: Duration = Duration::from_millis(10);

pub(crate) struct Reception {
    pub processes: Processes,
    routing: RefCell<Routing>,
    /// The process's limit on open descriptors.
    descriptors: usize,
    connections: Tally,
    unfinished_bytes: Tally,
    next_connection: Cell<u64>,
    stopping: watch::Sender<bool>,
}

impl Reception {
    pub(crate) fn new(settings: Settings) -> Rc<Self> {
        let limit = getrlimit(Resource::Nofile).current;
        let descriptors = limit.map_or(usize::MAX, |limit| limit as usize);
        Rc::new(Self {
            processes: Processes::new(descriptors),
            routing: RefCell::new(Routing::new(settings, &mut Default::default())),
            descriptors,
            connections: Tally::default(),
            unfinished_bytes: Tally::default(),
            next_connection: Cell::new(RandomState::new().hash_one(())),
            stopping: watch::Sender::new(false),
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
        let mut known = std::mem::take(&mut self.routing.borrow_mut().services);
        self.routing.replace(Routing::new(settings, &mut known));
        known.into_values().collect()
    }

    /// Ends every lease, and has each connection closed after its next response.
    pub(crate) fn stop(&self) {
        self.stopping.send_replace(true);
        self.routing()
            .services
            .values()
            .for_each(|service| service.announce_routes());
    }

    /// Waits until the last connection has closed. Cancel-safe.
    pub(crate) async fn drained(&self) {
        while self.connections.get() > 0 {
            sleep(DRAIN_CHECK).await;
        }
    }

    pub(crate) fn welcome(self: &Rc<Self>, socket: OwnedFd, address: SocketAddr) {
        let connection = self.next_connection.get();
        self.next_connection.set(connection.wrapping_add(1));
        let mut client = Client {
            socket: Socket::new(socket),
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
            _seat: self.connections.add(1),
        };
        // The listener defers each connection until it has sent something, so the head is usually
        // here. If this fails, the next read finds out why.
        let _ = client.socket.receive(&mut client.unread);
        if self.free_seats() > 0 {
            return self.attend(client);
        }
        // There is no descriptor to spare for waiting on this client.
        let answer = Refusal::Busy.answer_briefly(&client);
        let _ = send(
            &client.socket,
            &answer.bytes,
            SendFlags::DONTWAIT | SendFlags::NOSIGNAL,
        );
    }

    /// Takes a connection that is between requests. In the usual case its head is whole and its
    /// service has room, and it costs neither a task nor a place in the epoll set.
    pub(crate) fn attend(self: &Rc<Self>, client: Client) {
        match self.decide(&mut HeadScanner::default(), &client.unread) {
            Some(Ok(service)) => service.enqueue(client),
            _ => drop(spawn_local(self.clone().converse(client))),
        }
    }

    /// Refuses requests until one can be queued or the connection ends.
    async fn converse(self: Rc<Self>, mut client: Client) {
        loop {
            let refusal = match self.await_head(&mut client).await {
                Some(Ok(service)) => {
                    client.stop_watching();
                    return service.enqueue(client);
                }
                Some(Err(refusal)) => refusal,
                None => return client.close(),
            };
            let answer = refusal.answer(&client, !self.is_stopping());
            let patience = self.routing().settings.head_timeout;
            let (written, skip) = (
                timeout(patience, client.write(&answer.bytes)).await,
                answer.skip,
            );
            drop(answer);
            match (written, skip) {
                (Ok(Ok(())), Some(length)) => client.unread = client.unread.split_off(length),
                (Ok(Ok(())), None) => return client.linger().await,
                _ => return client.close(),
            }
            client.request.sequence = client.request.sequence.wrapping_add(1);
            tokio::task::coop::consume_budget().await;
        }
    }

    /// `None` if the connection ends, or stays silent, before a request begins.
    async fn await_head(&self, client: &mut Client) -> Option<Result<Rc<Service>, Refusal>> {
        let Settings {
            head_timeout,
            idle_timeout,
            ..
        } = self.routing().settings;
        let is_new = client.request.sequence == 0;
        let silence = Instant::now() + if is_new { head_timeout } else { idle_timeout };
        while is_blank(&client.unread) {
            client.unread.clear();
            tokio::select! {
                biased;
                open = client.read() => open.then_some(())?,
                () = sleep_until(silence) => return None,
                () = self.last_call() => {
                    // A request may have come since the event loop last looked.
                    client.socket.receive(&mut client.unread).ok()?;
                    (!is_blank(&client.unread)).then_some(())?;
                }
            }
        }

        let deadline = Instant::now() + head_timeout;
        let mut scanner = HeadScanner::default();
        loop {
            if let Some(decision) = self.decide(&mut scanner, &client.unread) {
                return Some(decision);
            }
            let _held = self.unfinished_bytes.add(client.unread.capacity());
            if self.unfinished_bytes.get() > MAX_UNFINISHED {
                return Some(Err(Refusal::Busy));
            }
            match tokio::time::timeout_at(deadline, client.read()).await {
                Ok(true) => {}
                Ok(false) => return Some(Err(casemate_route::HeadError::Syntax.into())),
                Err(_) => return Some(Err(Refusal::Slow)),
            }
        }
    }

    /// `None` while the head is unfinished.
    fn decide(
        &self,
        scanner: &mut HeadScanner,
        bytes: &[u8],
    ) -> Option<Result<Rc<Service>, Refusal>> {
        let head = scanner.scan(bytes).transpose()?;
        Some(head.map_err(Refusal::from).and_then(|head| {
            let service = self
                .routing()
                .table
                .find(head.method, head.host, head.path)?
                .clone();
            if let Some(refusal) = service.refusal() {
                return Err(refusal);
            }
            match service.has_room(self.free_seats()) {
                true => Ok(service),
                false => Err(Refusal::Busy),
            }
        }))
    }

    /// An eighth of the descriptors is kept for channels and blocked writes.
    pub(crate) fn free_seats(&self) -> usize {
        (self.descriptors - self.descriptors / 8).saturating_sub(self.connections.get())
    }

    pub(crate) async fn last_call(&self) {
        let _ = self
            .stopping
            .subscribe()
            .wait_for(|stopping| *stopping)
            .await;
        sleep(LAST_CALL).await;
    }
}
