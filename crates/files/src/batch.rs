//! Requests that wait together look each file up once.
//!
//! This is in place of a cache. A request joins only a batch that has looked nothing up yet, so it
//! sees every change that was made before it was sent. Nothing is kept after the batch's last answer.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use crate::directory::{Directory, Found};
use crate::name::Name;

/// A batch remembers this many names, each with a small file's bytes or a large one's descriptor.
const MAX_NAMES: usize = 128;

#[derive(Default)]
pub(crate) struct Batches {
    newest: RefCell<Weak<Batch>>,
}

#[derive(Default)]
pub(crate) struct Batch(RefCell<BTreeMap<Name, Found>>);

impl Batches {
    /// For a request that has arrived whole.
    pub(crate) fn join(&self) -> Rc<Batch> {
        let mut newest = self.newest.borrow_mut();
        let open = newest.upgrade().filter(|batch| batch.0.borrow().is_empty());
        let batch = open.unwrap_or_default();
        *newest = Rc::downgrade(&batch);
        batch
    }
}

impl Batch {
    pub(crate) fn find(&self, directory: &Directory, name: &Name) -> Found {
        let mut seen = self.0.borrow_mut();
        if let Some(found) = seen.get(name) {
            return found.clone();
        }
        let found = directory.find(name);
        if seen.len() < MAX_NAMES {
            seen.insert(name.clone(), found.clone());
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_shares_only_look_ups_that_come_after_it() {
        let scratch = tempfile::tempdir().unwrap();
        let write = |text| std::fs::write(scratch.path().join("a"), text).unwrap();
        let directory = Directory::open(scratch.path()).unwrap();
        let name = Name::configured("a").unwrap();
        let find = |batch: &Batch| batch.find(&directory, &name).unwrap();

        write("old");
        let batches = Batches::default();
        let (first, second) = (batches.join(), batches.join());
        let old = find(&first);
        write("newer");
        let third = batches.join();
        assert!(Rc::ptr_eq(&find(&second), &old));
        assert_eq!(find(&third).size, 5);
    }
}
