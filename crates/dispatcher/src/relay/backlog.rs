//! The bytes of responses that wait for their clients, over all streams.
//!
//! A stream holds at most a window, but one connection can have many streams. Past the limit, those
//! whose clients have taken nothing for longest are cut, so that they cannot keep others out.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use super::slot::Slot;

pub(super) const MAX_BACKLOG: usize = if cfg!(test) { 1 } else { 256 } * 1024 * 1024;

thread_local! {
    /// The dispatcher has one thread.
    static BACKLOG: RefCell<Backlog> = RefCell::default();
}

#[derive(Default)]
struct Backlog {
    bytes: usize,
    /// By ticket, so the one that has been still for longest is first.
    holders: BTreeMap<u64, Weak<Slot>>,
    next_ticket: u64,
}

/// One stream's part, until this is dropped.
pub(super) struct Holding {
    ticket: u64,
    bytes: usize,
}

impl Holding {
    /// Last in the order, with no bytes yet.
    pub(super) fn new(slot: &Rc<Slot>) -> Self {
        BACKLOG.with_borrow_mut(|backlog| {
            let ticket = backlog.next_ticket;
            backlog.next_ticket += 1;
            backlog.holders.insert(ticket, Rc::downgrade(slot));
            Self { ticket, bytes: 0 }
        })
    }

    pub(super) fn resize(&mut self, bytes: usize) {
        BACKLOG.with_borrow_mut(|backlog| backlog.bytes = backlog.bytes - self.bytes + bytes);
        self.bytes = bytes;
    }
}

impl Drop for Holding {
    fn drop(&mut self) {
        BACKLOG.with_borrow_mut(|backlog| {
            backlog.bytes -= self.bytes;
            backlog.holders.remove(&self.ticket);
        });
    }
}

/// Cuts streams until the rest are within the limit.
pub(super) fn trim() {
    let stillest = |backlog: &Backlog| match backlog.bytes > MAX_BACKLOG {
        true => backlog.holders.values().next()?.upgrade(),
        false => None,
    };
    while let Some(slot) = BACKLOG.with_borrow(stillest) {
        slot.cancel();
    }
}
