//! How a request came, which decides whether the cookie counts, and how it is set.

use axum::http::header::ORIGIN;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Request};
use casemate_route::CrossSiteWrite;
use casemate_wire::Scheme;

use super::Policy;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Visit {
    Https,
    /// From a browser that would drop a `Secure` cookie.
    Insecure,
    /// Plain HTTP from any other client, or from a proxy that ends TLS and does not say so.
    Plain,
}

/// Marks a write from a page that is not trusted. Its visitor may not have meant it.
#[derive(Clone, Copy)]
pub(super) struct Foreign;

/// Marks any other request that names its origin.
#[derive(Clone, Copy)]
pub(super) struct Cleared;

impl Policy {
    /// Call it before any middleware can change the request.
    pub(crate) fn visit<B>(&self, request: &mut Request<B>, scheme: Scheme) -> Visit {
        let (headers, is_https) = (request.headers(), scheme == Scheme::Https);
        let visit = match is_https {
            true => Visit::Https,
            false if is_from_insecure_page(headers) => Visit::Insecure,
            false => Visit::Plain,
        };
        let target = request.uri().authority().map(Authority::as_str);
        let values = |name| headers.get_all(name).into_iter().map(HeaderValue::as_bytes);
        let write = CrossSiteWrite::find(request.method().as_str(), target, is_https, values);
        if write.is_some_and(|write| !write.is_from(&self.trusted_origins)) {
            request.extensions_mut().insert(Foreign);
        } else if headers.contains_key(ORIGIN) {
            request.extensions_mut().insert(Cleared);
        }
        visit
    }
}

/// Browsers send `Sec-Fetch-Site` over HTTPS and to loopback, where they keep a `Secure` cookie.
fn is_from_insecure_page(headers: &HeaderMap) -> bool {
    (headers.get(ORIGIN)).is_some_and(|origin| origin.as_bytes().starts_with(b"http://"))
        && !headers.contains_key("sec-fetch-site")
}
