//! How a request gets a place in a process of its service: at once, after a wait, or not at all.
//! Connections that are to be lent and requests that are to be relayed share one queue.

use std::rc::Rc;
use std::time::Instant;

use tokio::sync::oneshot;
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use crate::borrower::{Borrower, MAX_LOAD};
use crate::client::{Client, Origin};
use crate::fairness::{HEAVY, MAX_WAIT};
use crate::place::Place;
use crate::range::Range;
use crate::refusal::Refusal;
use crate::service::Service;
use crate::tally::Share;

/// The most bytes of connections' requests that wait for one service.
const MAX_WAITING_BYTES: usize = 64 * 1024 * 1024;

pub(crate) enum Waiting {
    Loan { client: Client, _bytes: Share },
    Relay(oneshot::Sender<Result<Place, Refusal>>),
}

impl Service {
    /// A service never holds more connections than remain free. So one that stalls takes at most
    /// half of the dispatcher's descriptors, a second half of the rest, and others always have some.
    pub(crate) fn has_room(&self, free_seats: usize) -> bool {
        self.fairness.borrow().waiting() + self.load() < free_seats
    }

    /// Lends a connection whose request has passed the rules and filters, or answers it with 503.
    pub(crate) fn enqueue(self: &Rc<Self>, client: Client) {
        let (range, now) = (self.range_of(client.origin), Instant::now());
        match self.try_place(range, now) {
            Some(place) => Borrower::lend(client, place),
            None => {
                let _bytes = self.waiting_bytes.add(client.unread.len());
                self.wait(range, Waiting::Loan { client, _bytes }, now);
            }
        }
        self.keep_time();
    }

    /// Waits for a relayed request's turn. `None` means that it must be routed anew, because the
    /// settings have changed or its process has gone. Cancel-safe.
    pub(crate) async fn admit(self: &Rc<Self>, origin: Origin) -> Option<Result<Place, Refusal>> {
        let (range, now) = (self.range_of(origin), Instant::now());
        // Streams cost no descriptors, so nothing else stops one range from taking every place.
        let is_nearly_full = |borrower: Rc<Borrower>| borrower.load() >= MAX_LOAD / 4 * 3;
        if self.least_loaded().is_some_and(is_nearly_full) && !self.holds_little(range) {
            return Some(Err(Refusal::Busy));
        }
        if let Some(place) = self.try_place(range, now) {
            self.keep_time();
            return Some(Ok(place));
        }
        let (sender, turn) = oneshot::channel();
        self.wait(range, Waiting::Relay(sender), now);
        self.keep_time();
        match turn.await.ok()? {
            Ok(place) if place.borrower.is_retired() => None,
            outcome => Some(outcome),
        }
    }

    /// Call it whenever a process gains room.
    pub(crate) fn lend_waiting(self: &Rc<Self>) {
        while self.fairness.borrow().waiting() > 0
            && let Some(borrower) = self.least_loaded()
        {
            let Some((ticket, waiting)) = self.fairness.borrow_mut().next() else {
                return;
            };
            match waiting {
                Waiting::Loan { client, .. } => {
                    Borrower::lend(client, Place::new(self, borrower, ticket));
                }
                // To make a place and drop it would call this again, as deep as the queue is long.
                Waiting::Relay(sender) if sender.is_closed() => {
                    let mut fairness = self.fairness.borrow_mut();
                    fairness.finish(ticket, false, Instant::now());
                    fairness.close(ticket);
                }
                Waiting::Relay(sender) => drop(sender.send(Ok(Place::new(self, borrower, ticket)))),
            }
        }
    }

    /// Empties the queue. Gives back the connections; relayed requests are told to be routed anew.
    pub(crate) fn take_waiting(&self) -> impl Iterator<Item = Client> + use<> {
        let all = self.fairness.borrow_mut().take_all();
        all.into_iter().filter_map(|waiting| match waiting {
            Waiting::Loan { client, .. } => Some(client),
            Waiting::Relay(_) => None,
        })
    }

    fn holds_little(&self, range: Range) -> bool {
        self.fairness.borrow().held_by(range) < HEAVY
    }

    /// While a process has room, only ranges at their limit wait. So this overtakes nobody else.
    fn try_place(self: &Rc<Self>, range: Range, now: Instant) -> Option<Place> {
        let borrower = self.least_loaded()?;
        let ticket = self.fairness.borrow_mut().try_begin(range, now)?;
        Some(Place::new(self, borrower, ticket))
    }

    fn wait(&self, range: Range, waiting: Waiting, now: Instant) {
        if self.is_overloaded() && self.fairness.borrow().is_backlogged(range, now) {
            return waiting.turn_away();
        }
        let mut fairness = self.fairness.borrow_mut();
        fairness.wait(range, waiting, now);
        while (fairness.exceeds(self.queue_limit(), now)
            || self.waiting_bytes.get() > MAX_WAITING_BYTES)
            && let Some(shed) = fairness.shed()
        {
            shed.turn_away();
        }
    }

    fn keep_time(self: &Rc<Self>) {
        if !self.is_timed.get() && self.fairness.borrow().next_tick().is_some() {
            self.is_timed.set(true);
            spawn_local(self.clone().tick());
        }
    }

    async fn tick(self: Rc<Self>) {
        let next_tick = || self.fairness.borrow().next_tick();
        while let Some(delay) = next_tick() {
            sleep(delay).await;
            let now = Instant::now();
            if self.fairness.borrow_mut().tick(now) {
                self.review_leases();
            }
            self.lend_waiting();
            let late = self.fairness.borrow_mut().take_late(now);
            late.into_iter().for_each(Waiting::turn_away);
        }
        self.is_timed.set(false);
    }
}

impl Waiting {
    fn turn_away(self) {
        match self {
            Self::Loan { client, .. } => drop(spawn_local(turn_away(client))),
            Self::Relay(sender) => drop(sender.send(Err(Refusal::Busy))),
        }
    }
}

async fn turn_away(mut client: Client) {
    let answer = Refusal::Busy.answer(&client, false);
    let _ = timeout(MAX_WAIT, client.write(&answer.bytes)).await;
    drop(answer);
    client.linger().await;
}
