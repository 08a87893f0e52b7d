//! What all channels of one service share: its grants, its turns and its part of the log.

use std::cell::RefCell;
use std::time::Instant;

use casemate_wire::database::Failure;

use crate::Grant;
use crate::allowance::Allowance;
use crate::catalog::{Catalog, Entry};
use crate::turns::{ByLane, Usage};

pub(crate) struct Service {
    pub(crate) name: String,
    pub(crate) usage: ByLane<Usage>,
    /// By number in the catalog. Anything else is denied.
    granted: RefCell<Vec<bool>>,
    /// Where its grants stand, or last stood.
    location: RefCell<Option<String>>,
    allowance: RefCell<Allowance>,
}

impl Service {
    pub(crate) fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            usage: ByLane::default(),
            granted: RefCell::default(),
            location: RefCell::default(),
            allowance: RefCell::default(),
        }
    }

    pub(crate) fn revoke(&self) {
        self.granted.borrow_mut().clear();
    }

    pub(crate) fn grant(&self, grant: Grant, catalog: &Catalog) {
        let mut granted = self.granted.borrow_mut();
        granted.resize(catalog.len(), false);
        for entry in grant.procedures.iter().filter_map(|name| catalog.get(name)) {
            granted[entry.number] = true;
        }
        self.location.replace(Some(grant.location));
    }

    pub(crate) fn check_grant(&self, entry: &Entry) -> Result<(), Failure> {
        if self.granted.borrow().get(entry.number) == Some(&true) {
            return Ok(());
        }
        self.log(|| {
            let (service, procedure) = (&self.name, &entry.name);
            let location = self.location.borrow();
            let location = location.as_deref().unwrap_or("the site's config");
            format!(
                "service `{service}` may not call `{procedure}`\n  --> {location}\n\
                 help: add \"{procedure}\" to `grants` under [service.{service}]"
            )
        });
        Err(Failure::Denied)
    }

    pub(crate) fn log_failure(&self, entry: &Entry, detail: &dyn std::fmt::Display) {
        let (service, procedure, at) = (&self.name, &entry.name, &entry.procedure.location);
        self.log(|| format!("`{procedure}` failed for service `{service}`: {detail}\n  --> {at}"));
    }

    /// Logs an error that this service caused, if its allowance lasts.
    pub(crate) fn log(&self, line: impl FnOnce() -> String) {
        let Some(skipped) = self.allowance.borrow_mut().take(Instant::now()) else {
            return;
        };
        if skipped > 0 {
            tracing::warn!(
                "{skipped} errors of service `{}` were not logged",
                self.name
            );
        }
        tracing::error!("{}", line());
    }
}
