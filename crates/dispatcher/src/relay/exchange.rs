//! One relayed request and its response, in no particular version of HTTP.
//!
//! Its owner repeats these steps until none does anything, and is woken when one may:
//!
//! 1. [`Exchange::send`] what has come of the body, within [`Exchange::room`].
//! 2. [`Exchange::poll_event`] until it is pending. That may make room.
//! 3. After the head, [`Exchange::take`] as much as the client has room for, and no more: only what
//!    is left here counts toward the bound on all streams.

use std::any::Any;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use casemate_route::Head;
use casemate_wire::RequestId;
use casemate_wire::call::Call;
use casemate_wire::log::Access;
use casemate_wire::relay::{Piece, Request};

use super::backlog;
use super::chain::{Carrier, Chain, Turn};
use super::clock::BodyClock;
use super::inflow::End;
use super::response::{Asked, ResponseHead};
use super::slot::Slot;
use crate::access;
use crate::decision::Decision;
use crate::place::Place;
use crate::reception::Reception;
use crate::refusal::Refusal;
use crate::service::Service;

/// A status that only the log has, as in other servers.
const CLOSED_BY_FILTER: u16 = 444;

/// All but the first two are the last.
pub(crate) enum Event {
    /// The client expects `100 Continue`, and its body is wanted.
    Continue,
    Head(ResponseHead),
    /// In place of a head. An owner that answers so must [withdraw](Exchange::withdraw) it.
    Refuse(Refusal),
    /// After the head: the response will never be whole, and the client must be able to tell.
    Cut,
    /// Write nothing more. It is a filter's verdict, or after the head, the backlog is full.
    Close,
    /// The filters have passed it, and its service takes loans. Only for plain HTTP/1.
    Lend(Rc<Service>),
}

/// Dropping it cancels what is unfinished, and writes the access log.
pub(crate) struct Exchange {
    /// Kept until this is dropped, and every process that was sent the request has ended it.
    pub escort: Option<Rc<dyn Any>>,
    /// If another service made the request.
    pub call: Option<Box<Call>>,
    reception: Rc<Reception>,
    chain: Chain,
    request: RequestId,
    asked: Asked,
    has_body: bool,
    /// The client has not been sent the `100 Continue` that it expects, nor gone on without it.
    is_held_back: bool,
    /// More of the body is to be sent.
    is_sending: bool,
    /// What was sent of it to a process that never got it.
    recalled: Option<Piece>,
    stage: Stage,
    /// Of the response, once it has begun.
    status: Option<u16>,
    clock: BodyClock,
    access: Option<Access>,
}

enum Stage {
    Waiting,
    Filter(Rc<Slot>),
    Service(Rc<Slot>),
    Over,
}

impl Exchange {
    /// Nothing happens until it is polled.
    pub(crate) fn new(
        reception: &Rc<Reception>,
        head: &Head<'_>,
        decision: Decision,
        request: RequestId,
        carrier: Carrier,
    ) -> Self {
        let is_http_2 = carrier.is_http_2;
        let access = access::record(head.line, Some(head), decision.origin, request, is_http_2);
        Self {
            escort: None,
            call: None,
            reception: reception.clone(),
            chain: Chain::new(decision, carrier),
            request,
            asked: Asked {
                is_head: head.method == "HEAD",
                may_upgrade: head.may_upgrade && !is_http_2,
                is_http_2,
            },
            has_body: !head.body.is_done(),
            is_held_back: head.expects_continue,
            is_sending: !head.body.is_done(),
            recalled: None,
            stage: Stage::Waiting,
            status: None,
            clock: BodyClock::default(),
            access: Some(access),
        }
    }

    /// How long the client may take nothing of the response. The owner must see to that.
    pub(crate) fn stall_timeout(&self) -> Duration {
        self.chain.service.stall_timeout()
    }

    /// Drops it without a line in the log, for an owner that answers with a refusal of its own.
    pub(crate) fn withdraw(&mut self) {
        self.access = None;
        self.enter(Stage::Over);
    }

    /// Whether more of the request's body is of use, now or later.
    pub(crate) fn wants_body(&self) -> bool {
        self.is_sending
            && match &self.stage {
                Stage::Service(slot) => self.status.is_none() || slot.inflow().end.is_none(),
                Stage::Waiting | Stage::Filter(_) => self.status.is_none(),
                Stage::Over => false,
            }
    }

    /// How many bytes of the request's body it takes now.
    pub(crate) fn room(&self) -> usize {
        match &self.stage {
            Stage::Service(slot) if self.is_sending && slot.inflow().end.is_none() => slot.room(),
            _ => 0,
        }
    }

    /// Content alone, and no more than the room. The end needs none.
    pub(crate) fn send(&mut self, bytes: &[u8], is_last: bool) {
        assert!(bytes.len() <= self.room(), "a piece is within the room");
        if !self.is_sending || (bytes.is_empty() && !is_last) {
            return;
        }
        (self.is_sending, self.is_held_back) = (!is_last, false);
        self.clock.count(bytes.len());
        match &self.stage {
            Stage::Service(slot) => slot.send(bytes, is_last),
            _ => self.recalled.get_or_insert_default().is_last = is_last,
        }
    }

    /// How many bytes of the response's body can be taken.
    pub(crate) fn available(&self) -> usize {
        let Some(slot) = self.slot().filter(|_| self.status.is_some()) else {
            return 0;
        };
        let inflow = slot.inflow();
        // Without its last byte, a body that turns out longer than it said is seen to be cut. But
        // a service may not end its stream until it has the whole request.
        let withheld = inflow.is_unconfirmed() && !self.is_sending;
        inflow.bytes.len().saturating_sub(withheld.into())
    }

    /// Appends at most `most` of them to `out`, and gives the service credit.
    pub(crate) fn take(&mut self, most: usize, out: &mut Vec<u8>) {
        let length = self.available().min(most);
        if let Some(slot) = self.slot().filter(|_| length > 0) {
            slot.take(length, out);
            // A client that was never asked for its body may rightly just take the response.
            if self.is_held_back {
                self.clock.count(length);
            }
        }
        if let Some(access) = &mut self.access {
            access.body_bytes += length as u64;
        }
    }

    /// Counts bytes that were taken, and still wait for the client, toward the bound on all streams.
    pub(super) fn count_unsent(&self, bytes: usize) {
        if let Some(slot) = self.slot() {
            slot.count_beside(bytes + self.access.as_ref().map_or(0, access::size));
        }
    }

    /// Whether the response is whole, and all of it has been taken. No event says so.
    pub(crate) fn is_finished(&self) -> bool {
        let inflow = self.slot().map(|slot| slot.inflow());
        self.status.is_some()
            && inflow.is_some_and(|it| it.end == Some(End::Whole) && it.bytes.is_empty())
    }

    /// The owner keeps the request's `head` until the response begins, since it may be sent again.
    pub(crate) fn poll_event(&mut self, cx: &mut Context<'_>, head: &[u8]) -> Poll<Event> {
        backlog::trim();
        let event = ready!(self.poll_stage(cx, head));
        match &event {
            Event::Continue => self.is_held_back = false,
            Event::Head(head) => self.begin(head.status),
            Event::Lend(_) => self.withdraw(),
            Event::Close if self.status.is_none() => {
                self.begin(CLOSED_BY_FILTER);
                self.enter(Stage::Over);
            }
            Event::Refuse(_) | Event::Cut | Event::Close => self.enter(Stage::Over),
        }
        Poll::Ready(event)
    }

    fn poll_stage(&mut self, cx: &mut Context<'_>, request: &[u8]) -> Poll<Event> {
        loop {
            let slot = match &self.stage {
                Stage::Waiting => match ready!(self.poll_turn(cx, request)) {
                    Some(event) => return Poll::Ready(event),
                    None => continue,
                },
                Stage::Filter(slot) | Stage::Service(slot) => slot.clone(),
                Stage::Over => return Poll::Pending,
            };
            let (head, end, is_asked_for) = {
                let mut inflow = slot.watch(cx.waker());
                (inflow.head.take(), inflow.end, inflow.wants_body)
            };
            let is_service = matches!(self.stage, Stage::Service(_));
            if self.is_held_back && is_asked_for && is_service && self.status.is_none() {
                slot.watch(cx.waker()).head = head;
                return Poll::Ready(Event::Continue);
            }
            if let Some(head) = head {
                return Poll::Ready(Event::Head(head));
            }
            match end {
                None => {
                    return self
                        .poll_late(cx, is_asked_for)
                        .map(|why| self.failure(why));
                }
                Some(End::Whole) => return Poll::Pending,
                Some(End::Failed) if self.available() > 0 => return Poll::Pending,
                Some(End::Failed) => return Poll::Ready(self.failure(Refusal::BadResponse)),
                Some(End::Shed) if self.status.is_none() => {
                    // 503 would invite the retry of a write that may have happened.
                    let refusal = if is_service {
                        Refusal::BadResponse
                    } else {
                        Refusal::Busy
                    };
                    return Poll::Ready(Event::Refuse(refusal));
                }
                Some(End::Close | End::Shed) => return Poll::Ready(Event::Close),
                Some(End::Pass) => self.chain.pass(),
                Some(End::Recalled) if is_service => self.recalled = Some(slot.take_back()),
                Some(End::Recalled) => {}
            }
            self.clock.pause();
            self.enter(Stage::Waiting);
        }
    }

    /// Opens the next stream, unless it has an event to give.
    fn poll_turn(&mut self, cx: &mut Context<'_>, head: &[u8]) -> Poll<Option<Event>> {
        let is_untouched = self.recalled.is_none();
        match ready!((self.chain).poll_turn(cx, &self.reception, head, is_untouched)) {
            Ok(Turn::Filter(place)) => self.stage = Stage::Filter(self.open(place, head, true)),
            Ok(Turn::Service(place)) => {
                let slot = self.open(place, head, false);
                if let Some(piece) = self.recalled.take() {
                    slot.send(&piece.bytes, piece.is_last);
                }
                self.stage = Stage::Service(slot);
            }
            Ok(Turn::Lend(service)) => return Poll::Ready(Some(Event::Lend(service))),
            Err(refusal) => return Poll::Ready(Some(Event::Refuse(refusal))),
        }
        self.count_unsent(0);
        Poll::Ready(None)
    }

    fn open(&self, mut place: Place, head: &[u8], is_for_verdict: bool) -> Rc<Slot> {
        place.escort.clone_from(&self.escort);
        let request = Request {
            context: casemate_wire::Context {
                request: self.request,
                client: self.call.is_none().then_some(self.chain.origin.address),
                scheme: self.chain.origin.scheme,
                ..Default::default()
            },
            head: head.to_vec(),
            is_http_2: self.asked.is_http_2,
            has_body: self.has_body && !is_for_verdict,
            is_for_verdict,
            call: self.call.clone(),
        };
        Slot::open(place, request, self.asked)
    }

    fn poll_late(&mut self, cx: &mut Context<'_>, is_asked_for: bool) -> Poll<Refusal> {
        // A service that reads only after it has responded does not ask.
        let is_due = is_asked_for || self.status.is_some();
        if !(self.has_body && is_due && self.room() > 0) {
            self.clock.pause();
            return Poll::Pending;
        }
        let conditioning = self.reception.routing().settings.conditioning;
        let min_rate = conditioning.and_then(|conditioning| conditioning.min_rate);
        let late = self.clock.poll_late(cx, self.stall_timeout(), min_rate);
        late.map(|()| Refusal::SlowBody)
    }

    fn failure(&self, refusal: Refusal) -> Event {
        self.status.map_or(Event::Refuse(refusal), |_| Event::Cut)
    }

    fn begin(&mut self, status: u16) {
        self.status = Some(status);
        if let Some(access) = &mut self.access {
            access.status = status;
        }
        if status == 101 {
            self.is_sending = true;
            self.log();
        }
        self.count_unsent(0);
    }

    fn slot(&self) -> Option<&Rc<Slot>> {
        match &self.stage {
            Stage::Filter(slot) | Stage::Service(slot) => Some(slot),
            Stage::Waiting | Stage::Over => None,
        }
    }

    fn enter(&mut self, stage: Stage) {
        if let Some(slot) = self.slot() {
            slot.abandon();
        }
        self.stage = stage;
    }

    fn log(&mut self) {
        if let Some(access) = self.access.take() {
            let caller = self.call.as_ref().map(|call| &*call.caller);
            access::log(access, Some(&self.chain.asked().name.borrow()), caller);
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.enter(Stage::Over);
        self.log();
    }
}
