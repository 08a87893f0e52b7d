//! How a request gets a place in a process of its service: at once, after a wait, or not at all.
//! Connections that are to be lent and requests that are to be relayed share one queue.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Instant;

use tokio::sync::oneshot;
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use crate::borrower::{Borrower, MAX_LOAD};
use crate::client::{Client, Origin};
use crate::fairness::{HEAVY, MAX_WAIT, TICK};
use crate::place::Place;
use crate::range::Range;
use crate::refusal::Refusal;
use crate::service::Service;
use crate::tally::Share;

/// The most bytes of the requests that wait for one service.
const MAX_WAITING_BYTES: usize = 64 * 1024 * 1024;

pub(crate) struct Waiting {
    request: Request,
    _bytes: Share,
}

enum Request {
    Loan(Client),
    Relay(oneshot::Sender<Result<Place, Refusal>>),
}

/// A relayed request's claim to a place.
pub(crate) enum Admission {
    Decided(Option<Result<Place, Refusal>>),
    Queued(oneshot::Receiver<Result<Place, Refusal>>),
}

impl Admission {
    /// `None` means that the request must be routed anew, because the settings have changed or its
    /// service has gone.
    pub(crate) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Place, Refusal>>> {
        match self {
            Self::Decided(outcome) => Poll::Ready(outcome.take()),
            Self::Queued(turn) => Pin::new(turn).poll(cx).map(Result::ok),
        }
    }
}

impl Service {
    /// Lends a connection whose request has passed the rules and filters, or answers it with 503.
    pub(crate) fn enqueue(self: &Rc<Self>, client: Client) {
        let (range, now) = (self.range_of(client.origin), Instant::now());
        match self.try_place(range, now) {
            Some(place) => Borrower::lend(client, place),
            None => self.wait(range, client.unread.len(), Request::Loan(client), now),
        }
        self.keep_time();
    }

    /// The same for a relayed request, whose head has so many `bytes`.
    pub(crate) fn admit(self: &Rc<Self>, origin: Origin, bytes: usize) -> Admission {
        let (range, now) = (self.range_of(origin), Instant::now());
        // Streams cost no descriptors, so nothing else stops one range from taking every place.
        let is_nearly_full = |borrower: Rc<Borrower>| borrower.load() >= MAX_LOAD / 4 * 3;
        if self.least_loaded().is_some_and(is_nearly_full) && !self.holds_little(range) {
            return Admission::Decided(Some(Err(Refusal::Busy)));
        }
        let admission = match self.try_place(range, now) {
            Some(place) => Admission::Decided(Some(Ok(place))),
            None => {
                let (sender, turn) = oneshot::channel();
                self.wait(range, bytes, Request::Relay(sender), now);
                Admission::Queued(turn)
            }
        };
        self.keep_time();
        admission
    }

    /// Call it whenever a process gains room.
    pub(crate) fn lend_waiting(self: &Rc<Self>) {
        while self.fairness.borrow().waiting() > 0
            && let Some(borrower) = self.least_loaded()
        {
            let now = Instant::now();
            let Some((ticket, waiting)) = self.fairness.borrow_mut().next(now) else {
                return;
            };
            // To make a place and drop it would call this again, as deep as the queue is long.
            if waiting.is_gone() {
                let mut fairness = self.fairness.borrow_mut();
                fairness.finish(ticket, false, now);
                fairness.close(ticket);
                continue;
            }
            let place = Place::new(self, borrower, ticket);
            match waiting.request {
                Request::Loan(client) => Borrower::lend(client, place),
                Request::Relay(sender) => drop(sender.send(Ok(place))),
            }
        }
    }

    /// Empties the queue. Gives back the connections; relayed requests are told to be routed anew.
    pub(crate) fn take_waiting(&self) -> impl Iterator<Item = Client> + use<> {
        let all = self.fairness.borrow_mut().take_all();
        all.into_iter().filter_map(|waiting| match waiting.request {
            Request::Loan(client) => Some(client),
            Request::Relay(_) => None,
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

    fn wait(self: &Rc<Self>, range: Range, bytes: usize, request: Request, now: Instant) {
        let _bytes = self.waiting_bytes.add(bytes);
        let waiting = Waiting { request, _bytes };
        if self.is_overloaded_for(range) && self.fairness.borrow().is_backlogged(range, now) {
            return waiting.turn_away();
        }
        self.fairness.borrow_mut().wait(range, waiting, now);
        if self.queue_exceeds_one_part_in(2) {
            self.fairness.borrow_mut().call_off_trial(range, now);
            self.lend_waiting();
        }
        while self.queue_exceeds_one_part_in(1)
            && let Some(shed) = self.fairness.borrow_mut().shed()
        {
            shed.turn_away();
        }
    }

    fn queue_exceeds_one_part_in(&self, parts: usize) -> bool {
        self.fairness.borrow().waiting() > self.queue_limit() / parts
            || self.waiting_bytes.get() > MAX_WAITING_BYTES / parts
    }

    fn keep_time(self: &Rc<Self>) {
        if !self.is_timed.get() && self.fairness.borrow().needs_ticks() {
            self.is_timed.set(true);
            spawn_local(self.clone().tick());
        }
    }

    async fn tick(self: Rc<Self>) {
        while self.fairness.borrow().needs_ticks() {
            sleep(TICK).await;
            let now = Instant::now();
            if self.fairness.borrow_mut().tick(now) {
                self.review_leases();
            }
            self.lend_waiting();
            let vain = self.fairness.borrow_mut().take_vain(now, Waiting::is_gone);
            vain.into_iter().for_each(Waiting::turn_away);
        }
        self.is_timed.set(false);
    }
}

impl Waiting {
    fn is_gone(&self) -> bool {
        match &self.request {
            Request::Loan(client) => client.seat.is_lost(),
            Request::Relay(sender) => sender.is_closed(),
        }
    }

    fn turn_away(self) {
        match self.request {
            Request::Loan(client) if client.seat.is_lost() => {}
            Request::Loan(client) => drop(spawn_local(turn_away(client))),
            Request::Relay(sender) => drop(sender.send(Err(Refusal::Busy))),
        }
    }
}

async fn turn_away(mut client: Client) {
    let answer = Refusal::Busy.answer(&client, false);
    client.unread = Vec::new();
    let _ = timeout(MAX_WAIT, client.write(&answer.bytes)).await;
    drop(answer);
    client.linger().await;
}
