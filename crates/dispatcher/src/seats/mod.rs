//! Every connection has a seat, which says what it is doing and for which range. A seat can be
//! taken away, and that ends the connection, whoever has it.
//!
//! - `table`: who holds the seats, and whose goes first.
//! - `ranking`: its index by range.

mod ranking;
mod table;
#[cfg(test)]
mod tests;

use std::cell::{Cell, RefCell};
use std::os::fd::OwnedFd;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;

use casemate_wire::Socket;
use rustix::net::sockopt::set_socket_linger;
use rustix::net::{Shutdown, shutdown};
use tokio::sync::Notify;

use self::table::{Room, ServiceKey, Standing, Table};
use crate::range::Range;
use crate::service::Service;
use crate::slow_readers::Progress;
use crate::tally::{Share, Tally};

/// What a connection is doing. Within a range, seats are taken away in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    /// It has yet to finish a handshake or a head.
    Incomplete,
    /// It is between requests, or has had its last.
    Idle,
    /// It has a request in progress.
    Busy,
    /// It has been upgraded to another protocol.
    Tunnel,
}

impl Stage {
    pub(crate) fn is_waiting(self) -> bool {
        self < Self::Busy
    }
}

#[derive(Default)]
pub(crate) struct Seats {
    table: Rc<RefCell<Table<Weak<Occupant>>>>,
    /// With those whose seats have been taken away.
    connections: Tally,
}

/// It is free again when the last clone is dropped.
#[derive(Clone)]
pub(crate) struct Seat(Rc<Occupant>);

struct Occupant {
    table: Rc<RefCell<Table<Weak<Occupant>>>>,
    /// `None` once the seat has been taken away.
    place: Cell<Option<usize>>,
    on_loss: Notify,
    connection: u64,
    socket: std::sync::Weak<OwnedFd>,
    progress: Cell<Progress>,
    _counted: Share,
}

impl Drop for Occupant {
    fn drop(&mut self) {
        if let Some(place) = self.place.get() {
            self.table.borrow_mut().remove(place);
        }
    }
}

impl Seats {
    pub(crate) fn seat(
        &self,
        connection: u64,
        socket: &Arc<OwnedFd>,
        range: Option<Range>,
    ) -> Seat {
        Seat(Rc::new_cyclic(|occupant| Occupant {
            table: self.table.clone(),
            place: Cell::new(Some(
                self.table.borrow_mut().insert(range, occupant.clone()),
            )),
            on_loss: Notify::new(),
            connection,
            socket: Arc::downgrade(socket),
            progress: Cell::default(),
            _counted: self.connections.add(1),
        }))
    }

    pub(crate) fn connections(&self) -> usize {
        self.connections.get()
    }

    pub(crate) fn taken(&self) -> usize {
        self.table.borrow().taken()
    }

    pub(crate) fn busy(&self) -> usize {
        self.table.borrow().busy()
    }

    /// The memory that unfinished heads take.
    pub(crate) fn head_bytes(&self) -> usize {
        self.table.borrow().head_bytes()
    }

    /// The seat to take away for a new connection from `range`.
    pub(crate) fn displaced_by(&self, range: Option<Range>) -> Option<Seat> {
        let place = self.table.borrow_mut().displaced_by(range)?;
        self.at(place)
    }

    /// The seat to take away when unfinished heads take too much memory.
    pub(crate) fn costliest_head(&self) -> Option<Seat> {
        let place = self.table.borrow_mut().costliest_head()?;
        self.at(place)
    }

    /// Whether the service has room for this seat's request while so many seats are `free`, and
    /// if it has, any seat to take away for it.
    pub(crate) fn room(&self, service: &Service, seat: &Seat, free: usize) -> Option<Option<Seat>> {
        let range = seat.range();
        let room = self.table.borrow_mut().room(key(service), range, free);
        match room {
            Room::Free => Some(None),
            Room::InPlaceOf(place) => Some(self.at(place)),
            Room::None => None,
        }
    }

    /// Those that are busy, or have been since [`Seat::stop_watching`].
    pub(crate) fn watched(&self) -> Vec<Seat> {
        let places = self.table.borrow_mut().watched().into_iter();
        places.filter_map(|place| self.at(place)).collect()
    }

    fn at(&self, place: usize) -> Option<Seat> {
        self.table.borrow().get(place).1.upgrade().map(Seat)
    }
}

fn key(service: &Service) -> ServiceKey {
    std::ptr::from_ref(service).addr()
}

impl Seat {
    /// Says what the connection is doing now. The reception does this for HTTP/1, but for tunnels.
    pub(crate) fn set(&self, stage: Stage) {
        self.change(|standing| {
            standing.stage = stage;
            standing.head_bytes = 0;
            match stage.is_waiting() {
                true => standing.service = None,
                false => standing.is_watched = true,
            }
        });
    }

    /// It is busy with a request for this service.
    pub(crate) fn wait_on(&self, service: &Service) {
        self.set(Stage::Busy);
        self.change(|standing| standing.service = Some(key(service)));
    }

    /// It is incomplete, and what it has sent so far takes this much memory.
    pub(crate) fn hold_head(&self, bytes: usize) {
        self.set(Stage::Incomplete);
        self.change(|standing| standing.head_bytes = bytes.try_into().unwrap_or(u32::MAX));
    }

    /// `None` if the connection carries many clients, or ranges are not told apart.
    pub(crate) fn range(&self) -> Option<Range> {
        self.standing()?.range
    }

    pub(crate) fn move_to(&self, range: Option<Range>) {
        self.change(|standing| standing.range = range);
    }

    /// The kernel holds nothing for the client. It has no effect while more may be written.
    pub(crate) fn stop_watching(&self) {
        self.change(|standing| standing.is_watched = !standing.stage.is_waiting());
    }

    /// The dispatcher itself is writing to a connection that is not busy.
    pub(crate) fn watch(&self) {
        self.change(|standing| standing.is_watched = true);
    }

    pub(crate) fn connection(&self) -> u64 {
        self.0.connection
    }

    pub(crate) fn socket(&self) -> Option<Socket> {
        self.0.socket.upgrade().map(Socket::new)
    }

    pub(crate) fn progress(&self) -> &Cell<Progress> {
        &self.0.progress
    }

    /// Ends the connection, for a service that has a copy of the socket too.
    pub(crate) fn take_away(&self) {
        let (Some(standing), Some(place)) = (self.standing(), self.0.place.take()) else {
            return;
        };
        self.0.table.borrow_mut().remove(place);
        self.0.on_loss.notify_waiters();
        // These fail only if the connection has already ended.
        if let Some(socket) = self.socket() {
            if standing.stage != Stage::Idle || socket.has_unsent() {
                // With a reset, the kernel keeps nothing for it.
                let _ = set_socket_linger(&socket, Some(Duration::ZERO));
            }
            let _ = shutdown(&socket, Shutdown::Both);
        }
    }

    /// If so, whoever has the connection should drop it.
    pub(crate) fn is_lost(&self) -> bool {
        self.0.place.get().is_none()
    }

    /// Waits until the seat has been taken away. Cancel-safe.
    pub(crate) async fn loss(&self) {
        if !self.is_lost() {
            self.0.on_loss.notified().await;
        }
    }

    fn standing(&self) -> Option<Standing> {
        Some(self.0.table.borrow().get(self.0.place.get()?).0)
    }

    fn change(&self, change: impl FnOnce(&mut Standing)) {
        if let Some(place) = self.0.place.get() {
            self.0.table.borrow_mut().change(place, change);
        }
    }
}
