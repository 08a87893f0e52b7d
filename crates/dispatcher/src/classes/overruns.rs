//! A service's word that a request has overrun a budget that demotes.
//!
//! The service names a request, and never an address. So one that is compromised can demote only
//! its own clients, only if its config has such a budget, and for no longer than that says.

use std::time::Instant;

use casemate_wire::budget::{Demotion, Held};

use crate::balancer;
use crate::link::Link;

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
        let demotions = &mut reception.classes.borrow_mut().demotions;
        if demotions.add(address, now, now + time.min(longest)) {
            // The client may have connections on lease to other services.
            routing.services.values().for_each(|it| it.review_leases());
        }
    }
}
