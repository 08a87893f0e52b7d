//! Passes the user on in a call to another service.

use axum::http::header::{AUTHORIZATION, COOKIE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue};

use super::Source;
use super::visit::Cleared;
use crate::Db;

const SITE: &str = "sec-fetch-site";

/// A token, to be sent as it came. So the callee keeps a cookie's token from scripts, and clears a
/// bad one.
#[derive(Clone)]
pub(crate) struct Credential {
    value: HeaderValue,
    source: Source,
}

impl Credential {
    pub(crate) fn of(db: &Db) -> Option<Self> {
        let (token, source) = db.token();
        let text = match source {
            Source::Cookie => format!("{}={}", db.policy()?.settings.cookie, token?),
            Source::Elsewhere => format!("Bearer {}", token?),
        };
        let mut value = HeaderValue::try_from(text).ok()?;
        value.set_sensitive(true);
        Some(Self { value, source })
    }

    pub(crate) fn add_to(&self, headers: &mut HeaderMap) {
        match self.source {
            Source::Cookie => _ = headers.append(COOKIE, self.value.clone()),
            Source::Elsewhere => _ = headers.insert(AUTHORIZATION, self.value.clone()),
        }
    }
}

/// For a client's request that is passed on. The callee does not see the host that it was sent to,
/// so it is told if the cookie counted here. Told nothing, it takes any `Origin` for another site's.
pub(crate) fn vouch(head: &mut Parts) {
    if head.extensions.get::<Cleared>().is_some() {
        (head.headers).insert(SITE, HeaderValue::from_static("same-origin"));
    }
}
