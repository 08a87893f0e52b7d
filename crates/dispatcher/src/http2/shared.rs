//! What one connection's streams have in common.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::demand::Demand;
use super::transport::Transport;
use crate::client::Origin;
use crate::reception::Reception;
use crate::refusal::Refusal;
use crate::seats::{Seat, Stage};
use crate::service::Service;
use crate::switchboard::Caller;
use crate::tally::Tally;

/// How many streams at once may have a large piece waiting in h2.
const TURNS: usize = 4;

pub(super) struct Shared {
    pub reception: Rc<Reception>,
    pub origin: Origin,
    pub caller: Option<Rc<Caller>>,
    pub seat: Seat,
    /// One for each stream, until its service has ended it. h2 forgets a stream at its reset.
    pub places: Arc<Semaphore>,
    pub turns: Arc<Semaphore>,
    /// The streams that wait for a window.
    pub starved: Tally,
    demand: RefCell<Demand<Service>>,
    /// The start, moved on by each time that the socket was full.
    epoch: Cell<Instant>,
    full_since: Cell<Option<Instant>>,
}

impl Shared {
    pub(super) fn new(reception: Rc<Reception>, transport: &Transport, streams: usize) -> Rc<Self> {
        let Transport { client, caller, .. } = transport;
        Rc::new(Self {
            reception,
            origin: client.origin,
            caller: caller.clone(),
            seat: client.seat.clone(),
            places: Semaphore::new(streams).into(),
            turns: Semaphore::new(TURNS).into(),
            starved: Tally::default(),
            demand: RefCell::new(Demand::new()),
            epoch: Cell::new(Instant::now()),
            full_since: Cell::new(None),
        })
    }

    /// Marks the connection as busy with one more stream, until [`Shared::leave`].
    pub(super) fn wait_on(&self, service: &Rc<Service>) -> Result<(), Refusal> {
        let (reception, seat) = (&self.reception, &self.seat);
        let has_room = reception.reseat(seat, reception.classify(self.origin))
            && (self.demand.borrow().has(service) || reception.make_room_at(service, seat));
        if !has_room {
            return Err(Refusal::Busy);
        }
        self.count(service, 1);
        Ok(())
    }

    pub(super) fn leave(&self, service: &Rc<Service>) {
        self.count(service, -1);
    }

    fn count(&self, service: &Rc<Service>, by: isize) {
        if let Some(leader) = self.demand.borrow_mut().change(service, by) {
            self.seat.wait_on(leader);
        }
    }

    /// Its last stream has ended.
    pub(super) fn rest(&self) {
        self.seat.set(Stage::Idle);
        self.seat.watch();
    }

    pub(super) fn note_socket(&self, is_full: bool) {
        match (self.full_since.get(), is_full) {
            (None, true) => self.full_since.set(Some(Instant::now())),
            (Some(since), false) => {
                self.epoch.update(|epoch| epoch + since.elapsed());
                self.full_since.set(None);
            }
            _ => {}
        }
    }

    /// A clock that stands still while the socket is full. Then it is the connection that is slow,
    /// and is timed as a whole: each stream only waits for its turn.
    pub(super) fn time_with_room(&self) -> Duration {
        self.full_since.get().unwrap_or_else(Instant::now) - self.epoch.get()
    }
}
