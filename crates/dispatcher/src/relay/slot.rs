//! One stream, between its exchange and its process's link.
//!
//! Frames for the service are not queued. The slot notes what there is to say, and the link asks
//! when it can write. Credit counts from then, so a service that does not read gains none.

use std::cell::{Ref, RefCell, RefMut};
use std::collections::VecDeque;
use std::mem::take;
use std::rc::Rc;
use std::task::Waker;

use casemate_wire::Violation;
use casemate_wire::relay::{Down, Piece, Request, Stream, Up, WINDOW};

use super::backlog::Holding;
use super::inflow::{End, Inflow};
use super::response::{Asked, Flaw};
use crate::client::Origin;
use crate::place::Place;

/// Less credit than this is not worth a frame. The service still has the rest of its window.
const MIN_CREDIT: usize = WINDOW / 4;

pub(super) struct Slot {
    pub stream: Stream,
    state: RefCell<State>,
}

struct State {
    /// Until the service ends the stream, whatever has become of the client.
    place: Option<Place>,
    waker: Option<Waker>,
    inflow: Inflow,
    holding: Holding,
    /// What its exchange keeps.
    beside: usize,
    /// The link knows that it has something to say.
    is_listed: bool,
    // What that is.
    request: Option<Request>,
    body: Piece,
    owed: usize,
    must_cancel: bool,
}

impl Slot {
    pub(super) fn open(place: Place, request: Request, asked: Asked) -> Rc<Self> {
        let slot = Rc::new(Self {
            stream: place.borrower.streams.number(),
            state: RefCell::new(State {
                holding: Holding::new(place.range()),
                place: Some(place),
                waker: None,
                inflow: Inflow::new(asked, request.is_for_verdict),
                beside: 0,
                is_listed: false,
                request: Some(request),
                body: Piece::default(),
                owed: 0,
                must_cancel: false,
            }),
        });
        slot.list(&mut slot.state.borrow_mut());
        slot
    }

    fn list(self: &Rc<Self>, state: &mut State) {
        if state.must_cancel
            && let Some(place) = &state.place
            && let Some(single_use) = &place.borrower.single_use
        {
            single_use.end();
        }
        if let Some(place) = &state.place
            && !std::mem::replace(&mut state.is_listed, true)
        {
            place.borrower.streams.list(self.clone());
            place.borrower.has_news.notify_one();
        }
    }

    /// Keeps the backlog's count.
    fn hold(self: &Rc<Self>, state: &mut State) {
        let inflow = &mut state.inflow;
        if inflow.bytes.is_empty() {
            inflow.bytes = VecDeque::new();
        }
        let asked = (state.request.as_ref()).map_or(0, |request| request.head.len());
        let fields = (inflow.head.as_ref()).map_or(0, |head| head.fields.as_bytes().len());
        let bodies = state.body.bytes.capacity() + inflow.bytes.capacity();
        (state.holding).resize(self, asked + fields + bodies + state.beside);
    }

    pub(super) fn holding(&self) -> Ref<'_, Holding> {
        Ref::map(self.state.borrow(), |state| &state.holding)
    }

    /// Gives up all that it holds, for the backlog.
    pub(super) fn shed(self: &Rc<Self>) {
        self.cancel();
        self.state.borrow_mut().inflow.end = Some(End::Shed);
    }
}

/// For the exchange.
impl Slot {
    pub(super) fn inflow(&self) -> Ref<'_, Inflow> {
        Ref::map(self.state.borrow(), |state| &state.inflow)
    }

    /// The same, and `waker` is woken when it changes.
    pub(super) fn watch(&self, waker: &Waker) -> RefMut<'_, Inflow> {
        let mut state = self.state.borrow_mut();
        if !state.waker.as_ref().is_some_and(|old| old.will_wake(waker)) {
            state.waker = Some(waker.clone());
        }
        RefMut::map(state, |state| &mut state.inflow)
    }

    /// How many more bytes of the request's body it takes now.
    pub(super) fn room(&self) -> usize {
        let state = self.state.borrow();
        WINDOW.saturating_sub(state.inflow.unpaid + state.body.bytes.len())
    }

    pub(super) fn send(self: &Rc<Self>, bytes: &[u8], is_last: bool) {
        let mut state = self.state.borrow_mut();
        state.body.bytes.extend_from_slice(bytes);
        state.body.is_last = is_last;
        self.hold(&mut state);
        self.list(&mut state);
    }

    /// Counts what the exchange keeps as the stream's own.
    pub(super) fn count_beside(self: &Rc<Self>, bytes: usize) {
        let mut state = self.state.borrow_mut();
        state.beside = bytes;
        self.hold(&mut state);
    }

    /// Whether what it holds waits for a bandwidth limit.
    pub(super) fn note_paced(&self, is_paced: bool) {
        self.state.borrow_mut().holding.is_paced = is_paced;
    }

    /// What was sent of the body, after [`End::Recalled`].
    pub(super) fn take_back(&self) -> Piece {
        take(&mut self.state.borrow_mut().body)
    }

    /// Moves `length` bytes of the response to `out`.
    pub(super) fn take(self: &Rc<Self>, length: usize, out: &mut Vec<u8>) {
        let state = &mut *self.state.borrow_mut();
        let (front, back) = state.inflow.bytes.as_slices();
        let of_front = length.min(front.len());
        out.extend_from_slice(&front[..of_front]);
        out.extend_from_slice(&back[..length - of_front]);
        state.inflow.bytes.drain(..length);
        state.holding.note_progress();
        self.hold(state);
        state.owed += length;
        if state.owed >= MIN_CREDIT {
            self.list(state);
        }
    }

    /// Ends it for the client, and asks the service to end it.
    fn cancel(self: &Rc<Self>) {
        let mut state = self.state.borrow_mut();
        state.must_cancel |= state.inflow.end.is_none();
        state.inflow.fail();
        (state.beside, state.body) = (0, Piece::default());
        if let Some(request) = &mut state.request {
            request.head = Vec::new();
        }
        self.hold(&mut state);
        if state.must_cancel {
            self.list(&mut state);
        }
        state.wake();
    }

    /// The same, for an exchange that need not hear of it.
    pub(super) fn abandon(self: &Rc<Self>) {
        self.state.borrow_mut().waker = None;
        self.cancel();
    }
}

/// For the link.
impl Slot {
    /// All that there is to say, in order.
    pub(super) fn frames(self: &Rc<Self>) -> [Option<Down>; 3] {
        let state = &mut *self.state.borrow_mut();
        state.is_listed = false;
        let request = state.request.take();
        if request.is_some() && state.must_cancel {
            // The service need never know of it.
            state.place = None;
        }
        if state.place.is_none() {
            return [None, None, None];
        }
        if take(&mut state.must_cancel) {
            return [Some(Down::Cancel), None, None];
        }
        let (body, credit) = (take(&mut state.body), take(&mut state.owed));
        state.inflow.unpaid += body.bytes.len();
        state.inflow.credit += credit;
        if !body.bytes.is_empty() {
            state.holding.note_progress();
        }
        self.hold(state);
        [
            request.map(Down::Open),
            (body.is_last || !body.bytes.is_empty()).then_some(Down::Data(body)),
            (credit > 0).then_some(Down::Credit(credit as u32)),
        ]
    }

    pub(super) fn receive(self: &Rc<Self>, frame: Up) -> Result<Option<Flaw>, Violation> {
        let state = &mut *self.state.borrow_mut();
        let is_last = frame.ends_stream();
        let is_answer = matches!(frame, Up::Respond(..) | Up::Pass | Up::Close);
        let was_wanted = state.inflow.end.is_none();
        let flaw = state.inflow.receive(frame)?;
        if is_answer && let Some(place) = &mut state.place {
            place.answered();
        }
        if is_last {
            state.place = None;
        } else if was_wanted && state.inflow.end.is_some() {
            state.must_cancel = true;
            self.list(state);
        }
        self.hold(state);
        state.wake();
        Ok(flaw)
    }

    pub(super) fn origin(&self) -> Option<Origin> {
        Some(self.state.borrow().place.as_ref()?.origin)
    }

    /// Whether the link has yet to ask for its request.
    pub(super) fn is_unopened(&self) -> bool {
        self.state.borrow().request.is_some()
    }

    /// The process never got the request, nor `body`, which the link had taken.
    pub(super) fn recall(&self, mut body: Piece) {
        let mut state = self.state.borrow_mut();
        body.bytes.append(&mut state.body.bytes);
        body.is_last |= state.body.is_last;
        state.body = body;
        // A service can guess a stream's number, and answer a request that it has not read.
        let end = match state.inflow.has_responded {
            true => End::Failed,
            false => End::Recalled,
        };
        state.leave(end);
    }

    /// The channel has ended.
    pub(super) fn lose(&self) {
        self.state.borrow_mut().leave(End::Failed);
    }
}

impl State {
    fn leave(&mut self, end: End) {
        self.inflow.end.get_or_insert(end);
        self.place = None;
        self.wake();
    }

    fn wake(&self) {
        if let Some(waker) = &self.waker {
            waker.wake_by_ref();
        }
    }
}
