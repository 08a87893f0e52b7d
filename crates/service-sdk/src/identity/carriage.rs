//! How a token travels in HTTP, and the answer to one that is refused.

use std::time::Duration;

use axum::http::header::{
    AUTHORIZATION, CACHE_CONTROL, COOKIE, Entry, SET_COOKIE, WWW_AUTHENTICATE,
};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::Response;
use casemate_wire::database::BadIdentity;
use casemate_wire::identity::{IdentitySettings, MAX_TOKEN};
use cookie::{Cookie, SameSite};

use super::visit::{Foreign, Visit};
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
    pub(crate) fn find_token(&self, request: &Parts) -> Option<(String, Source)> {
        let in_header =
            |value: &HeaderValue| bearer(&String::from_utf8_lossy(value.as_bytes())).map(bounded);
        let mut credentials = request.headers.get_all(AUTHORIZATION).into_iter();
        if let Some(token) = credentials.find_map(in_header) {
            return Some((token, Source::Elsewhere));
        }
        if request.extensions.get::<Foreign>().is_some() {
            return None;
        }
        let name = &self.settings.cookie;
        // By bytes: to trim Unicode's spaces would let a subdomain plant a name that has a prefix.
        let mut values = (request.headers.get_all(COOKIE).into_iter())
            .flat_map(|header| header.as_bytes().split(|&byte| byte == b';'))
            .filter_map(|pair| value_of(name, pair))
            // An empty one is what signing out leaves in a client that ignores `Max-Age`.
            .filter(|value| !value.is_empty());
        let token = values.next()?;
        // To refuse it as invalid would clear the site's own, and leave the planted one in use.
        if values.any(|other| other != token) {
            self.duplicates.call_once(|| {
                tracing::warn!(
                    "a request had two cookies named `{name}`, so neither was used; another host \
                     of the domain may have set one\n\
                     help: give `cookie` under [identity] a name that begins with `__Host-`"
                );
            });
            return None;
        }
        Some((bounded(&String::from_utf8_lossy(token)), Source::Cookie))
    }

    /// Fits the site's cookie, if a response sets or clears it, to the way that it will travel.
    pub(crate) fn fit_cookie(&self, headers: &mut HeaderMap, visit: Visit) {
        let Entry::Occupied(cookies) = headers.entry(SET_COOKIE) else {
            return;
        };
        let (name, is_secure) = (&self.settings.cookie, self.settings.is_cookie_secure);
        for cookie in cookies {
            let Some(rest) = value_of(name, cookie.as_bytes()) else {
                continue;
            };
            if is_secure && visit == Visit::Insecure && !rest.starts_with(b";") {
                self.plain_sign_ins.call_once(|| {
                    tracing::warn!(
                        "a user signed in over plain HTTP, where a browser drops the `Secure` \
                         cookie and stays signed out\n\
                         help: serve the site over HTTPS; on a network that you trust, set \
                         `secure_cookie = false` under [identity]"
                    );
                });
            }
            // The config may leave it off for the sake of another listener.
            if !is_secure
                && visit == Visit::Https
                && let Ok(secure) = HeaderValue::try_from([cookie.as_bytes(), b"; Secure"].concat())
            {
                *cookie = secure;
                cookie.set_sensitive(true);
            }
        }
    }
}

/// What follows `NAME=`.
fn value_of<'a>(name: &str, pair: &'a [u8]) -> Option<&'a [u8]> {
    (pair.trim_ascii().strip_prefix(name.as_bytes()))?.strip_prefix(b"=")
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
