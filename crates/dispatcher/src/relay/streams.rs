//! The requests that are relayed to one process, as its link sees them.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use casemate_wire::handoff::ToService;
use casemate_wire::relay::{Down, Piece, Stream, Up};
use casemate_wire::{Violation, Writer};

use super::backlog;
use super::response::Flaw;
use super::slot::Slot;
use crate::client::Origin;

/// A write takes no more streams' frames past this size. The rest stay where the backlog counts them.
const FULL_WRITE: usize = 256 * 1024;

#[derive(Default)]
pub(crate) struct Streams {
    next: Cell<u64>,
    /// Those that have something to say.
    listed: RefCell<VecDeque<Rc<Slot>>>,
    /// Those that the service has been told of, and has not ended.
    open: RefCell<BTreeMap<Stream, Rc<Slot>>>,
}

/// The streams that the write under way opens.
#[derive(Default)]
pub(crate) struct Openings {
    each: Vec<Opening>,
    /// Of the whole write.
    length: usize,
}

struct Opening {
    stream: Stream,
    /// Where in the write its request ends.
    end: usize,
    body: Piece,
}

impl Openings {
    /// Call it when the write is done.
    pub(crate) fn clear(&mut self) {
        self.each.clear();
    }
}

impl Streams {
    pub(super) fn number(&self) -> Stream {
        Stream(self.next.replace(self.next.get() + 1))
    }

    pub(super) fn list(&self, slot: Rc<Slot>) {
        self.listed.borrow_mut().push_back(slot);
    }

    /// Whether the process has a stream to end.
    pub(crate) fn any_is_open(&self) -> bool {
        !self.open.borrow().is_empty()
    }

    /// `None` unless the process has that stream to end.
    pub(crate) fn origin_of(&self, stream: Stream) -> Option<Origin> {
        self.open.borrow().get(&stream)?.origin()
    }

    /// Queues what there is to say, and tells whether that was all. It must be the last to add to
    /// a write.
    pub(crate) fn push(&self, writer: &mut Writer<ToService>, openings: &mut Openings) -> bool {
        let next = || self.listed.borrow_mut().pop_front();
        while writer.unsent() < FULL_WRITE
            && let Some(slot) = next()
        {
            let (stream, mut opening) = (slot.stream, None);
            for frame in slot.frames().into_iter().flatten() {
                let message = ToService::Relay(stream, frame);
                writer
                    .push(&message, None)
                    .expect("heads and pieces are bounded");
                match (message, &mut opening) {
                    (ToService::Relay(_, Down::Open(_)), _) => {
                        let (end, body) = (writer.unsent(), Piece::default());
                        opening = Some(Opening { stream, end, body });
                    }
                    (ToService::Relay(_, Down::Data(body)), Some(opening)) => opening.body = body,
                    _ => {}
                }
            }
            if let Some(opening) = opening {
                openings.each.push(opening);
                self.open.borrow_mut().insert(stream, slot);
            }
        }
        openings.length = writer.unsent();
        self.listed.borrow().is_empty()
    }

    /// Gives what was wrong with a response that has had to be dropped.
    pub(crate) fn receive(&self, stream: Stream, frame: Up) -> Result<Option<Flaw>, Violation> {
        let slot = self.open.borrow().get(&stream).cloned();
        let slot = slot.ok_or(Violation::Rule("it spoke of an unknown stream"))?;
        let is_last = frame.ends_stream();
        let flaw = slot.receive(frame)?;
        if is_last {
            self.open.borrow_mut().remove(&stream);
        }
        backlog::trim();
        Ok(flaw)
    }

    /// Has the requests that were not yet queued for a write go to another process.
    pub(crate) fn recall_unopened(&self) {
        let listed = self.listed.take().into_iter();
        let (unopened, rest): (VecDeque<_>, _) = listed.partition(|slot| slot.is_unopened());
        self.listed.replace(rest);
        for slot in unopened {
            slot.recall(Piece::default());
        }
    }

    /// The same for those that the kernel never took, of a write that ended with `unsent` bytes left.
    pub(crate) fn recall_unsent(&self, openings: Openings, unsent: usize) {
        for Opening { stream, end, body } in openings.each {
            if end + unsent > openings.length
                && let Some(slot) = self.open.borrow_mut().remove(&stream)
            {
                slot.recall(body);
            }
        }
    }

    /// Fails the rest, since the channel has ended.
    pub(crate) fn close(&self) {
        self.recall_unopened();
        self.listed.take();
        self.open.take().values().for_each(|slot| slot.lose());
    }
}
