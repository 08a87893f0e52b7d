//! From pubd to a service or a dispatcher. A channel carries one message, and nothing comes back.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::accept::names_html;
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
        let page = self.0.get(&status)?;
        names_html(accept).then_some(page)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_page_is_for_a_client_that_accepts_html_by_name() {
        let pages = ErrorPages([(404, "page".to_owned())].into());
        for accept in ["text/html", "image/png, TEXT/HTML ; q=0.1, */*"] {
            assert_eq!(pages.find(404, accept.as_bytes()), Some("page"));
        }
        for accept in ["", "*/*", "text/html;q=0, */*", "text/html-patch"] {
            assert_eq!(pages.find(404, accept.as_bytes()), None, "{accept}");
        }
    }
}
