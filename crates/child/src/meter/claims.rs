//! The accounts that a service names in its calls.

use std::cell::RefCell;
use std::collections::BTreeSet;

use casemate_wire::Context;
use casemate_wire::class::{DEFAULT, MAX_CLASSES};

use super::{Account, ServiceId};

/// The most pairs of route and class that one service is believed to have.
pub(super) const MAX_CLAIMS: usize = 1024;

/// Whatever a service claims, it can charge only itself, and only so many accounts. A proxy outlasts
/// changes of routes, so it is the monitor that holds the numbers to the config.
pub struct Claims {
    service: ServiceId,
    /// Absent if none is believed.
    seen: Option<RefCell<BTreeSet<(u16, u8)>>>,
}

impl Claims {
    pub fn of_service(name: &str) -> Self {
        Self {
            service: ServiceId::named(name),
            seen: Some(RefCell::default()),
        }
    }

    /// For a service on another machine, whose routes and classes are another config's.
    pub fn of_client(name: &str) -> Self {
        Self {
            service: ServiceId::named(&format!("client.{name}")),
            seen: None,
        }
    }

    /// Past the limit, a call is charged to no route.
    pub fn account(&self, context: &Context) -> Account {
        let is_believed = self.seen.is_some() && usize::from(context.class) < MAX_CLASSES;
        let class = if is_believed { context.class } else { DEFAULT };
        let has_room = |&route: &u16| {
            self.seen.as_ref().is_some_and(|seen| {
                let mut seen = seen.borrow_mut();
                let claim = (route, class);
                seen.contains(&claim) || (seen.len() < MAX_CLAIMS && seen.insert(claim))
            })
        };
        Account {
            service: self.service,
            route: context.route.filter(has_room),
            class,
        }
    }
}
