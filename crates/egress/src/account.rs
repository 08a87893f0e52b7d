//! One service's share of the daemon. Its processes have it in common, old and new.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::rc::{Rc, Weak};
use std::time::Instant;

use casemate_wire::control::Member;
use rustix::process::{Resource, getrlimit};

use crate::Settings;
use crate::resolver::Resolver;
use crate::throttle::{MAX_LINES, Throttle, Verdict};

/// The most that one service has open. Each holds 32 KiB of buffers.
const MAX_CONNECTIONS: usize = 4096;
/// A connection has two descriptors, and up to seven while it tries addresses. One is to spare.
const DESCRIPTORS_EACH: usize = 8;

pub(crate) struct Accounts {
    settings: Rc<RefCell<Settings>>,
    open: BTreeMap<Member, Weak<Account>>,
    /// Each outlasts its account until its period ends, or every run of a job would start afresh.
    throttles: BTreeMap<Member, Rc<RefCell<Throttle>>>,
}

pub(crate) struct Account {
    pub service: Member,
    pub resolver: Resolver,
    settings: Rc<RefCell<Settings>>,
    descriptors: usize,
    connections: Cell<usize>,
    throttle: Rc<RefCell<Throttle>>,
}

/// One connection's place in the count.
pub(crate) struct Seat(Rc<Account>);

impl Accounts {
    pub(crate) fn new(settings: Settings) -> Self {
        Self {
            settings: Rc::new(settings.into()),
            open: BTreeMap::new(),
            throttles: BTreeMap::new(),
        }
    }

    pub(crate) fn apply(&self, settings: Settings) {
        self.settings.replace(settings);
    }

    pub(crate) fn of(&mut self, service: &Member) -> Rc<Account> {
        self.open.retain(|_, account| account.strong_count() > 0);
        if let Some(account) = self.open.get(service).and_then(Weak::upgrade) {
            return account;
        }
        let now = Instant::now();
        (self.throttles)
            .retain(|_, own| Rc::strong_count(own) > 1 || !own.borrow().has_lapsed(now));
        let descriptors = getrlimit(Resource::Nofile).current;
        let account = Rc::new(Account {
            service: service.clone(),
            resolver: Resolver::default(),
            settings: self.settings.clone(),
            descriptors: descriptors.map_or(usize::MAX, |most| most as usize),
            connections: Cell::default(),
            throttle: self.throttles.entry(service.clone()).or_default().clone(),
        });
        self.open.insert(service.clone(), Rc::downgrade(&account));
        account
    }

    pub(crate) fn are_idle(&self) -> bool {
        let mut accounts = self.open.values().filter_map(Weak::upgrade);
        accounts.all(|account| account.connections.get() == 0)
    }
}

impl Account {
    /// Fails with the limit that has been reached.
    pub(crate) fn seat(self: &Rc<Self>) -> Result<Seat, usize> {
        let services = self.settings.borrow().places.len().max(1);
        let limit = (self.descriptors / DESCRIPTORS_EACH / services).min(MAX_CONNECTIONS);
        if self.connections.get() >= limit {
            return Err(limit);
        }
        self.connections.update(|open| open + 1);
        Ok(Seat(self.clone()))
    }

    /// Logs what the service did, unless that has been said lately.
    pub(crate) fn warn(&self, deed: impl Display, help: impl Display) {
        let (service, deed) = (&self.service, deed.to_string());
        match self.throttle.borrow_mut().judge(&deed, Instant::now()) {
            Verdict::Write => {
                let settings = self.settings.borrow();
                let place = settings.places.get(&service.name);
                let place = place.map(|at| format!("\n  --> {at}")).unwrap_or_default();
                tracing::warn!("{service} {deed}{place}\nhelp: {help}");
            }
            Verdict::TooMany => tracing::warn!(
                "{service} has failed in over {MAX_LINES} ways in a minute; the rest are not logged"
            ),
            Verdict::Skip => {}
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.connections.update(|open| open - 1);
    }
}

#[cfg(test)]
mod tests {
    use casemate_wire::control::Role;

    use super::*;

    #[test]
    fn a_jobs_next_run_does_not_repeat_a_line() {
        let places = Default::default();
        let mut accounts = Accounts::new(Settings { places });
        let mut run = |name| {
            let account = accounts.of(&Member::new(Role::Service, name));
            account.throttle.borrow_mut().judge("line", Instant::now())
        };
        let verdicts = [run("a"), run("b"), run("a")];
        assert_eq!(verdicts, [Verdict::Write, Verdict::Write, Verdict::Skip]);
    }
}
