//! How a token travels in HTTP, and the answer to one that is refused.

use std::time::Duration;

use axum::http::header::{
    AUTHORIZATION, CACHE_CONTROL, COOKIE, Entry, SET_COOKIE, WWW_AUTHENTICATE,
};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::Response;
use casemate_wire::database::BadIdentity;
use casemate_wire::identity::{IdentitySettings, MAX_TOKEN};
use cookie::{Cookie, SameSite};

use super::{IdentityError, Policy};
use crate::error::bare;

/// `Token` is what some API clients have been taught to send.
const SCHEMES: [&str; 2] = ["bearer", "token"];

/// Stands for what cannot be a token, so that it is refused as invalid and not taken as absent.
const NOT_A_TOKEN: &str = "invalid";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Cookie,
    Elsewhere,
}

impl Policy {
    /// The request's token, unchecked.
    pub(crate) fn find_token(&self, headers: &HeaderMap) -> Option<(String, Source)> {
        // Lossy, so that another cookie's bytes do not hide this one.
        let all = |name| {
            let values = headers.get_all(name).into_iter();
            values.map(|value| String::from_utf8_lossy(value.as_bytes()))
        };
        if let Some(token) = all(AUTHORIZATION).find_map(|value| bearer(&value).map(bounded)) {
            return Some((token, Source::Elsewhere));
        }
        let in_cookies = |header: &str| {
            // An empty one is what signing out leaves in a client that ignores `Max-Age`.
            Cookie::split_parse(header)
                .flatten()
                .find(|cookie| cookie.name() == self.settings.cookie && !cookie.value().is_empty())
                .map(|cookie| (bounded(cookie.value()), Source::Cookie))
        };
        all(COOKIE).find_map(|header| in_cookies(&header))
    }

    /// For a response that travels by HTTPS: marks the site's cookie `Secure`, even if the config
    /// leaves that off for the sake of another listener.
    pub(crate) fn secure_cookie(&self, headers: &mut HeaderMap) {
        let (false, Entry::Occupied(cookies)) =
            (self.settings.is_cookie_secure, headers.entry(SET_COOKIE))
        else {
            return;
        };
        for value in cookies {
            let rest = value
                .as_bytes()
                .strip_prefix(self.settings.cookie.as_bytes());
            if rest.is_some_and(|rest| rest.starts_with(b"="))
                && let Ok(secure) = HeaderValue::try_from([value.as_bytes(), b"; Secure"].concat())
            {
                *value = secure;
                value.set_sensitive(true);
            }
        }
    }
}

fn bearer(credentials: &str) -> Option<&str> {
    let (scheme, token) = credentials
        .split_once([' ', '\t'])
        .unwrap_or((credentials, ""));
    let is_ours = SCHEMES.iter().any(|ours| scheme.eq_ignore_ascii_case(ours));
    is_ours.then(|| token.trim_ascii())
}

fn bounded(token: &str) -> String {
    let is_plausible = (1..=MAX_TOKEN).contains(&token.len()) && token.is_ascii();
    if is_plausible { token } else { NOT_A_TOKEN }.to_owned()
}

/// The value of a `Set-Cookie`. Its `Debug` hides it.
#[derive(Clone, Debug)]
pub(super) struct SetCookie(HeaderValue);

impl SetCookie {
    pub(super) fn keeping(settings: &IdentitySettings, token: &str) -> Result<Self, IdentityError> {
        Self::new(settings, token, settings.lifetime)
    }

    pub(super) fn clearing(settings: &IdentitySettings) -> Result<Self, IdentityError> {
        Self::new(settings, "", Duration::ZERO)
    }

    fn new(settings: &IdentitySettings, value: &str, age: Duration) -> Result<Self, IdentityError> {
        let cookie = Cookie::build((settings.cookie.as_str(), value))
            .http_only(true)
            .same_site(SameSite::Lax)
            .secure(settings.is_cookie_secure)
            .path("/")
            .max_age(age.try_into().unwrap_or(cookie::time::Duration::MAX));
        let value = HeaderValue::try_from(cookie.to_string());
        let mut value = value.map_err(|_| IdentityError::CookieName)?;
        value.set_sensitive(true);
        Ok(Self(value))
    }

    pub(super) fn add_to(self, headers: &mut HeaderMap) {
        headers.append(SET_COOKIE, self.0);
        // A shared cache would give the cookie to the next visitor.
        headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    }
}

/// A request lacks a good token.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{why}")]
pub(crate) struct Refusal {
    why: BadIdentity,
    /// A browser would go on sending a bad cookie, and be refused even where no user is needed.
    clear: Option<SetCookie>,
}

impl Refusal {
    pub(crate) fn new(why: BadIdentity, source: Source, policy: Option<&Policy>) -> Self {
        let policy = policy.filter(|_| source == Source::Cookie && why != BadIdentity::Missing);
        let clear = policy.and_then(|policy| SetCookie::clearing(&policy.settings).ok());
        Self { why, clear }
    }

    pub(crate) fn response(&self) -> Response {
        let challenge = HeaderValue::from_static(match self.why {
            BadIdentity::Missing => "Bearer",
            _ => r#"Bearer error="invalid_token""#,
        });
        let mut response = bare(StatusCode::UNAUTHORIZED);
        response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
        if let Some(clear) = self.clear.clone() {
            clear.add_to(response.headers_mut());
        }
        response
    }
}
