//! Counts that cannot leak: a share is given back when it is dropped.

use std::cell::Cell;
use std::rc::Rc;

#[derive(Default)]
pub(crate) struct Tally(Rc<Cell<usize>>);

impl Tally {
    pub(crate) fn get(&self) -> usize {
        self.0.get()
    }

    pub(crate) fn add(&self, amount: usize) -> Share {
        self.0.set(self.get() + amount);
        let total = self.0.clone();
        Share { total, amount }
    }
}

pub(crate) struct Share {
    total: Rc<Cell<usize>>,
    amount: usize,
}

impl Drop for Share {
    fn drop(&mut self) {
        self.total.set(self.total.get() - self.amount);
    }
}
