//! What pubd is told.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::error::Mistake;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// The template tree. It is absolute, and granted as a path of the host.
    pub directory: PathBuf,
    /// The same as the operator would type it, for messages.
    pub shown_as: String,
    /// `[vars]` as a JSON object.
    pub vars: String,
    /// By service. A name that ends in `/` stands for every template under it.
    pub grants: BTreeMap<String, Vec<Named>>,
    /// By status. `None` is for every status that has no page of its own.
    pub error_pages: BTreeMap<Option<u16>, Named>,
    /// For `casemate check`: exit once the tree is checked. No snapshot comes.
    pub only_check: bool,
}

/// A template's name in the config.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Named {
    pub name: String,
    /// As `file:line`.
    pub location: String,
}

impl Settings {
    /// A template's file, as the operator would type it.
    pub(crate) fn show(&self, name: &str) -> String {
        format!("{}/{name}", self.shown_as.trim_end_matches('/'))
    }

    /// `name` stands in for the place, if the error has none.
    pub(crate) fn explain(&self, error: casemate_templates::Error, name: &str) -> Mistake {
        let (name, line) = error.place.unwrap_or((name.to_owned(), None));
        let line = line.map(|line| format!(":{line}"));
        Mistake {
            cause: error.cause,
            location: self.show(&name) + &line.unwrap_or_default(),
            help: error.help.map(str::to_owned),
        }
    }
}
