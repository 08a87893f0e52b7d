//! Renders the error pages, once, so that no dispatcher or static service runs a template.

use std::collections::BTreeSet;

use casemate_templates::Set;
use casemate_wire::publish::{ErrorPages, Publication};
use http::StatusCode;
use serde::Serialize;

use crate::error::Mistake;
use crate::{Error, Settings};

/// Every process with routes holds some forty of them.
const MAX_PAGE: usize = 128 << 10;

#[derive(Serialize)]
struct Context {
    status: u16,
    reason: &'static str,
}

/// `templates` grants every page that the settings name.
pub(crate) fn render(settings: &Settings, templates: &Publication) -> Result<ErrorPages, Error> {
    let set = Set::new(templates).map_err(|error| settings.explain(error, ""))?;
    let (mut pages, mut mistakes) = (ErrorPages::default(), Vec::new());
    let mut broken = BTreeSet::new();
    for status in 400..600 {
        let reason = (StatusCode::from_u16(status).ok()).and_then(|code| code.canonical_reason());
        let page = (settings.error_pages.get(&Some(status)))
            .or(settings.error_pages.get(&None).filter(|_| reason.is_some()));
        let Some(name) = page
            .map(|page| &page.name)
            .filter(|name| !broken.contains(name))
        else {
            continue;
        };
        let reason = reason.unwrap_or("Error");
        mistakes.push(match set.render(name, &Context { status, reason }) {
            Ok(page) if page.len() <= MAX_PAGE => {
                pages.0.insert(status, page);
                continue;
            }
            Ok(_) => Mistake::new(
                format_args!("the error page for {status} is over {} KiB", MAX_PAGE >> 10),
                &settings.show(name),
                "link to its styles and images, and serve them with `static`",
            ),
            Err(error) => {
                let mut mistake = settings.explain(error, name);
                mistake.cause = format!(
                    "in the error page for {status}, which has only `status`, `reason` and `vars`: {}",
                    mistake.cause
                );
                mistake
            }
        });
        broken.insert(name);
    }
    Error::unless_empty(mistakes).map(|()| pages)
}
