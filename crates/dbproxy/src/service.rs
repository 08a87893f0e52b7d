//! What all channels of one service share: its turns and its part of the log.

use std::cell::RefCell;
use std::time::Instant;

use crate::allowance::Allowance;
use crate::catalog::Entry;
use crate::turns::{ByLane, Usage};

pub(crate) struct Service {
    pub(crate) name: String,
    pub(crate) usage: ByLane<Usage>,
    allowance: RefCell<Allowance>,
}

impl Service {
    pub(crate) fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            usage: ByLane::default(),
            allowance: RefCell::default(),
        }
    }

    /// The service's own error gives the line of the config, which can move while this runs.
    pub(crate) fn log_denial(&self, entry: &Entry) {
        let (service, procedure) = (&self.name, &entry.name);
        self.log(|| {
            format!(
                "service `{service}` may not call `{procedure}`\n\
                 help: add \"{procedure}\" to `grants` under [service.{service}]"
            )
        });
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
