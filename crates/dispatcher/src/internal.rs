//! A service's internal routes. A caller must match one exactly, and a client of a listener may not
//! match one in any spelling.

use casemate_route::{Head, Table};

use crate::refusal::Refusal;
use crate::rules::{Coverage, Readings};

#[derive(Default)]
pub(crate) struct InternalRoutes {
    texts: Vec<String>,
    /// With each one's place among all the service's routes.
    table: Table<u16>,
    /// `None` if there are none, which spares most services' requests the check.
    coverage: Option<Coverage>,
}

impl InternalRoutes {
    /// They come after so many `public` routes.
    pub(crate) fn new(routes: &[String], public: u16) -> Self {
        let mut table = Table::default();
        for (index, route) in (public..).zip(routes) {
            let inserted = table.insert(route.parse().expect("the config's routes parse"), index);
            assert!(inserted.is_ok(), "the config's routes do not tie");
        }
        Self {
            texts: routes.to_vec(),
            table,
            coverage: (!routes.is_empty()).then(|| Coverage::new(routes)),
        }
    }

    pub(crate) fn are(&self, routes: &[String]) -> bool {
        self.texts == routes
    }

    pub(crate) fn admit_call(&self, head: &Head<'_>) -> Result<u16, Refusal> {
        Ok(*self.table.find(head.method, "", head.path)?)
    }

    /// The refusal is the one for a path that no service has.
    pub(crate) fn admit_client(&self, head: &Head<'_>) -> Result<(), Refusal> {
        match &self.coverage {
            Some(coverage) if coverage.covers(&Readings::of(head)) => Err(Refusal::NoRoute),
            _ => Ok(()),
        }
    }
}
