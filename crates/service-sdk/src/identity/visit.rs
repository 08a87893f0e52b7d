//! How a request came, which decides the cookie's name and whether the cookie counts.

use std::net::IpAddr;

use axum::http::header::{HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Request};
use casemate_route::CrossSiteWrite;
use casemate_wire::Scheme;

use super::Policy;

/// It is taken before any middleware can change the request.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Visit {
    pub(super) way: Way,
    /// It is a write from a page that is not trusted, so its visitor may not have meant it.
    pub(super) is_foreign: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Way {
    #[default]
    Https,
    /// Plain HTTP to the browser's own machine, as in development.
    Loopback,
    /// Plain HTTP, from what seems to be a proxy that ends TLS.
    Proxied,
    Plain,
}

impl Policy {
    pub(crate) fn visit<B>(&self, request: &Request<B>, scheme: Scheme) -> Visit {
        let (headers, is_https) = (request.headers(), scheme == Scheme::Https);
        let target = request.uri().authority().map(Authority::as_str);
        let values = |name| headers.get_all(name).into_iter().map(HeaderValue::as_bytes);
        let write = CrossSiteWrite::find(request.method().as_str(), target, is_https, values);
        let host = target.or_else(|| headers.get(HOST)?.to_str().ok());
        Visit {
            way: match is_https {
                true => Way::Https,
                false if host.is_some_and(is_loopback) => Way::Loopback,
                false if is_behind_tls(headers) => Way::Proxied,
                false => Way::Plain,
            },
            is_foreign: write.is_some_and(|write| !write.is_from(&self.trusted_origins)),
        }
    }
}

fn is_loopback(authority: &str) -> bool {
    let host = match authority.strip_prefix('[') {
        Some(rest) => rest.split(']').next(),
        None => authority.split(':').next(),
    };
    let host = host.unwrap_or_default();
    (host.rsplit('.').next()).is_some_and(|top| top.eq_ignore_ascii_case("localhost"))
        || host
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback())
}

/// Whether the browser used HTTPS, to a proxy that has not said so. Browsers send `Sec-Fetch-Site`
/// only where they would keep a `Secure` cookie.
fn is_behind_tls(headers: &HeaderMap) -> bool {
    let origin = headers.get(ORIGIN).map(|origin| origin.as_bytes());
    headers.contains_key("sec-fetch-site") || origin.is_some_and(|it| it.starts_with(b"https://"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machine_is_loopback() {
        for host in ["localhost", "a.LocalHost:80", "127.0.0.2:8080", "[::1]:1"] {
            assert!(is_loopback(host), "{host}");
        }
        for host in [
            "localhost.a.test",
            "127.0.0.1.a.test",
            "10.0.0.1",
            "[::2]",
            "",
        ] {
            assert!(!is_loopback(host), "{host}");
        }
    }
}
