//! A request's wait for its service or for a filter.

use std::time::Instant;

use casemate_child::meter::{self, Account, Figures, nanos};

/// It ends when it is dropped, and is charged as queue time, whatever came of it.
pub(crate) struct Wait {
    pub account: Account,
    since: Instant,
}

impl Wait {
    pub(crate) fn begin(account: Account) -> Self {
        let since = Instant::now();
        Self { account, since }
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        let figures = Figures {
            queue_ns: nanos(self.since.elapsed()),
            ..Figures::default()
        };
        meter::add(self.account, figures);
    }
}
