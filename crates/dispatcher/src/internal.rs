//! A service's internal routes. A caller must match one exactly, and a client of a listener may not
//! match one in any spelling.

use casemate_route::{Head, Table};

use crate::refusal::Refusal;
use crate::rules::{Coverage, Readings};

#[derive(Default)]
pub(crate) struct InternalRoutes(Option<(Table<()>, Coverage)>);

impl InternalRoutes {
    pub(crate) fn new(routes: &[String]) -> Self {
        let mut table = Table::default();
        for route in routes {
            let inserted = table.insert(route.parse().expect("the config's routes parse"), ());
            assert!(inserted.is_ok(), "the config's routes do not tie");
        }
        Self((!routes.is_empty()).then(|| (table, Coverage::new(routes))))
    }

    pub(crate) fn admit_call(&self, head: &Head<'_>) -> Result<(), Refusal> {
        let (table, _) = self.0.as_ref().ok_or(Refusal::NoRoute)?;
        Ok(*table.find(head.method, "", head.path)?)
    }

    /// The refusal is the one for a path that no service has.
    pub(crate) fn admit_client(&self, head: &Head<'_>) -> Result<(), Refusal> {
        match &self.0 {
            Some((_, coverage)) if coverage.covers(&Readings::of(head)) => Err(Refusal::NoRoute),
            _ => Ok(()),
        }
    }
}
