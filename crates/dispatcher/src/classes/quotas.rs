//! How many requests each class has at one service, and may have.

use std::num::NonZeroU32;
use std::time::Duration;

use casemate_wire::class::{DEFAULT, DEMOTED};

use crate::tally::{Share, Tally};
use crate::{ServiceSettings, Settings};

#[derive(Default)]
pub(crate) struct Quotas {
    /// By class.
    each: Vec<Quota>,
    /// A request's class is only its caller's claim.
    pub is_claimed: bool,
    /// The highest priority that a claim can win. `None` if the service has no clients to outrank.
    ceiling: Option<i16>,
    /// `None` if no budget of the service demotes.
    pub longest_demotion: Option<Duration>,
}

struct Quota {
    name: String,
    most: Option<NonZeroU32>,
    open: Tally,
}

impl Quotas {
    /// A class keeps its count by name, since a reload can move it in the list.
    pub(crate) fn apply(&mut self, own: &ServiceSettings, settings: &Settings) {
        let mut before = std::mem::take(&mut self.each);
        for class in &settings.classes {
            let known = before.iter_mut().find(|quota| quota.name == class.name);
            self.each.push(Quota {
                name: class.name.clone(),
                // A call is made for a request that has been counted already.
                most: class.max_requests.filter(|_| !settings.is_switchboard),
                open: known.map_or_else(Tally::default, |it| std::mem::take(&mut it.open)),
            });
        }
        self.is_claimed = settings.is_switchboard;
        let default = settings.classes.get(usize::from(DEFAULT));
        self.ceiling = (self.is_claimed && own.public_routes > 0)
            .then(|| default.map_or(0, |class| class.priority));
        self.longest_demotion = own.longest_demotion;
    }

    /// What a request of this priority has inside the service.
    pub(crate) fn believed(&self, priority: i16) -> i16 {
        self.ceiling.map_or(priority, |most| priority.min(most))
    }

    pub(crate) fn is_spent(&self, class: u8) -> bool {
        let quota = self.each.get(usize::from(class));
        quota.is_some_and(|it| {
            it.most
                .is_some_and(|most| it.open.get() >= most.get() as usize)
        })
    }

    /// Counts a request, until the share is dropped.
    pub(crate) fn enter(&self, class: u8) -> Option<Share> {
        Some(self.each.get(usize::from(class))?.open.add(1))
    }

    /// A lease hides requests from a cap, and would outlast a demotion.
    pub(crate) fn allows_lease(&self, class: u8) -> bool {
        let is_capped = (self.each.get(usize::from(class))).is_some_and(|it| it.most.is_some());
        !is_capped && class != DEMOTED
    }
}
