//! A request's part of a process's load, whichever way it is delivered.

use std::any::Any;
use std::rc::Rc;
use std::time::Instant;

use crate::borrower::Borrower;
use crate::fairness::Ticket;
use crate::range::Range;
use crate::service::Service;

/// It lasts until it is dropped, which may give another request its turn.
pub(crate) struct Place {
    pub borrower: Rc<Borrower>,
    /// Kept for as long as this is: a stream's count on its HTTP/2 connection.
    pub escort: Option<Rc<dyn Any>>,
    service: Rc<Service>,
    ticket: Ticket,
    is_at_work: bool,
}

impl Place {
    /// The process must have room.
    pub(crate) fn new(service: &Rc<Service>, borrower: Rc<Borrower>, ticket: Ticket) -> Self {
        borrower.enter();
        Self {
            borrower,
            escort: None,
            service: service.clone(),
            ticket,
            is_at_work: true,
        }
    }

    pub(crate) fn range(&self) -> Range {
        self.ticket.range
    }

    /// Call it when the response begins. What follows goes at the client's pace, and is not work.
    pub(crate) fn answered(&mut self) {
        self.finish(true);
        self.service.lend_waiting();
    }

    fn finish(&mut self, is_answered: bool) {
        if std::mem::take(&mut self.is_at_work) {
            self.borrower.at_work.update(|at_work| at_work - 1);
            let mut fairness = self.service.fairness.borrow_mut();
            fairness.finish(self.ticket, is_answered, Instant::now());
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.finish(false);
        self.service.fairness.borrow_mut().close(self.ticket);
        self.borrower.leave();
        self.service.lend_waiting();
    }
}
