//! From pubd to a service or a dispatcher. A channel carries one message, and nothing comes back.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{MAX_FRAME, Message};

/// One peer's whole share of one version of the templates.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Publication {
    /// By name, the source of each template that is granted, and of all that those include.
    pub templates: BTreeMap<String, String>,
    /// The names that may be rendered. The rest are there only to be included.
    pub granted: BTreeSet<String>,
    /// `[vars]` as a JSON object. Empty for a peer that has no templates.
    pub vars: String,
    pub error_pages: ErrorPages,
}

impl Message for Publication {
    const LIMIT: usize = MAX_FRAME;
}

/// The site's error pages by status, already rendered.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ErrorPages(pub BTreeMap<u16, String>);

impl ErrorPages {
    /// Only a client that names HTML in its `Accept` field, as a browser does, gets a page.
    pub fn find(&self, status: u16, accept: &[u8]) -> Option<&str> {
        const HTML: &[u8] = b"text/html";
        let page = self.0.get(&status)?;
        let mut words = accept.windows(HTML.len());
        words
            .any(|word| word.eq_ignore_ascii_case(HTML))
            .then_some(page)
    }
}
