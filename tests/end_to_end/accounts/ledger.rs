//! Transfers, and whether they add up.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering};

use crate::harness::{Response, Site, wait_until};

/// The transfers that a test has made.
#[derive(Default)]
pub(crate) struct Ledger {
    next: AtomicI64,
    acknowledged: Mutex<BTreeSet<i64>>,
}

impl Ledger {
    /// They are numbered from 0.
    #[track_caller]
    pub(crate) fn transfer(&self, site: &Site) -> Response {
        let id = self.next.fetch_add(1, Ordering::Relaxed);
        let response = site.post(&format!("/app/transfers/{id}"), "");
        if response.status == 200 {
            self.acknowledged.lock().unwrap().insert(id);
        }
        response
    }

    pub(crate) fn acknowledged(&self) -> BTreeSet<i64> {
        self.acknowledged.lock().unwrap().clone()
    }

    #[track_caller]
    pub(crate) fn wait_for_more(&self, count: usize) {
        let so_far = || self.acknowledged.lock().unwrap().len();
        let wanted = so_far() + count;
        wait_until("more transfers to succeed", || so_far() >= wanted);
    }

    /// Those that the database has, once it is seen to have each one whole. None may be under way.
    #[track_caller]
    pub(crate) fn stored(site: &Site) -> BTreeSet<i64> {
        let ids: BTreeSet<i64> = serde_json::from_str(&site.wait_for_ok("/app/transfers")).unwrap();
        let count = ids.len() as i64;
        assert_eq!(
            site.get("/app/balances").ok(),
            format!("[{},{count}]", -count)
        );
        ids
    }
}
