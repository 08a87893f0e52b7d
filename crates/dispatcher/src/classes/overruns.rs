//! A service's word that a request has overrun a budget that demotes.
//!
//! The service names a request, and never an address. So one that is compromised can demote only
//! its own clients, only if its config has such a budget, and for no longer than that says.

use std::rc::Rc;
use std::time::{Duration, Instant};

use casemate_child::meter::{Overhead, metered};
use casemate_wire::budget::{Demotion, Held};
use tokio::task::spawn_local;
use tokio::time::sleep;

use crate::balancer;
use crate::link::Link;
use crate::reception::Reception;

/// A review looks at every loan of every service, so demotions that come together share one.
const BETWEEN_REVIEWS: Duration = Duration::from_millis(100);

/// Of leases, after demotions.
#[derive(Default, PartialEq)]
pub(super) enum Review {
    #[default]
    Idle,
    /// There was one within [`BETWEEN_REVIEWS`].
    Recent,
    /// And a client has been demoted since.
    Owed,
}

impl Link {
    /// A claim that is not believed is no fault: a reload may have taken the budget away.
    pub(crate) fn demote(&self, Demotion { request, time }: Demotion) {
        let (borrower, reception) = (self.borrower(), &self.reception);
        let origin = match request {
            Held::Loan(connection) => {
                (borrower.terms.borrow().get(&connection)).map(|terms| terms.place.origin)
            }
            Held::Stream(stream) => borrower.streams.origin_of(stream),
        };
        let longest = self.process.service.quotas.borrow().longest_demotion;
        let (Some(origin), Some(longest)) = (origin, longest) else {
            return;
        };
        let (address, now, routing) = (origin.address.ip(), Instant::now(), reception.routing());
        // It spoke for itself, as in a health check, and its connections carry everybody.
        if balancer::is_balancer(&routing.settings, address) {
            return;
        }
        let mut classes = reception.classes.borrow_mut();
        // The client may have connections on lease to other services.
        if classes.demotions.add(address, now, now + time.min(longest))
            && std::mem::replace(&mut classes.review, Review::Owed) == Review::Idle
        {
            drop(classes);
            reception.review_if_owed();
            spawn_local(metered(Overhead::Upkeep, reception.clone().review_later()));
        }
    }
}

impl Reception {
    /// True if it was.
    fn review_if_owed(&self) -> bool {
        let review = &mut self.classes.borrow_mut().review;
        if *review != Review::Owed {
            *review = Review::Idle;
            return false;
        }
        *review = Review::Recent;
        (self.routing().services.values()).for_each(|it| it.review_leases());
        true
    }

    /// Ends once a whole interval has had no demotion.
    async fn review_later(self: Rc<Self>) {
        sleep(BETWEEN_REVIEWS).await;
        while self.review_if_owed() {
            sleep(BETWEEN_REVIEWS).await;
        }
    }
}
