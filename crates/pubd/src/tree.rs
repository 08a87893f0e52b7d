//! One version of the templates, read and checked, and each peer's share of it.

use std::collections::{BTreeMap, BTreeSet};

use casemate_wire::Outbox;
use casemate_wire::publish::{ErrorPages, Publication};
use serde::{Deserialize, Serialize};

use crate::check::{Check, Needs, reach};
use crate::error::Mistake;
use crate::{Error, Settings, error_pages, files};

/// A template tree that has no mistakes.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tree {
    sources: BTreeMap<String, String>,
    needs: Needs,
    /// By service.
    grants: BTreeMap<String, BTreeSet<String>>,
    vars: String,
    error_pages: ErrorPages,
}

impl Tree {
    /// Reads and checks every template, granted or not, and renders the error pages.
    pub fn read(settings: &Settings) -> Result<Self, Error> {
        let mut mistakes = Vec::new();
        let sources = files::read(settings, &mut mistakes)?;
        let mut check = Check {
            settings,
            sources: &sources,
            mistakes,
        };
        let needs = check.templates();
        let grants = (settings.grants.iter())
            .map(|(service, named)| (service.clone(), check.grants(named)))
            .collect();
        check.error_pages();
        Error::unless_empty(check.mistakes)?;

        let mut tree = Self {
            sources: (sources.into_iter())
                .filter_map(|(name, source)| Some((name, source?)))
                .collect(),
            needs,
            grants,
            vars: settings.vars.clone(),
            error_pages: ErrorPages::default(),
        };
        let pages = settings.error_pages.values().map(|page| page.name.clone());
        tree.error_pages = error_pages::render(settings, &tree.share(pages.collect()))?;

        // No share is larger than the whole.
        let whole = tree.share(tree.sources.keys().cloned().collect());
        Outbox::default().push(&whole, None).map_err(|error| {
            let cause =
                format_args!("the templates, [vars] and error pages are too large: {error}");
            Mistake::new(
                cause,
                &settings.shown_as,
                "make the largest of them smaller",
            )
        })?;
        Ok(tree)
    }

    /// What the service of this name is sent. `None`, as for a dispatcher, gets only error pages.
    pub fn share_of(&self, service: Option<&str>) -> Publication {
        let granted = service.and_then(|service| self.grants.get(service));
        self.share(granted.cloned().unwrap_or_default())
    }

    fn share(&self, granted: BTreeSet<String>) -> Publication {
        let source = |name: &String| (name.clone(), self.sources[name].clone());
        Publication {
            templates: reach(&self.needs, &granted)
                .into_iter()
                .map(source)
                .collect(),
            vars: match granted.is_empty() {
                true => String::new(),
                false => self.vars.clone(),
            },
            granted,
            error_pages: self.error_pages.clone(),
        }
    }
}
