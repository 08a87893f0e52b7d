//! The cookies that a browser would keep, by RFC 6265.
//!
//! `Secure` and `SameSite` withhold nothing: each request counts as the site's own, over HTTPS.

use std::cmp::Reverse;

use axum::http::HeaderMap;
use axum::http::header::SET_COOKIE;
use cookie::Cookie;
use cookie::time::OffsetDateTime;

/// As in Chromium and Firefox. Past it, the oldest goes.
const MAX_COOKIES: usize = 180;
/// Browsers ignore a cookie whose name and value are longer.
const MAX_BYTES: usize = 4096;

/// From the oldest.
#[derive(Default)]
pub(super) struct Jar(Vec<Kept>);

struct Kept {
    name: String,
    value: String,
    hosts: Hosts,
    path: String,
    expires: Option<OffsetDateTime>,
}

#[derive(PartialEq)]
enum Hosts {
    Only(String),
    Under(String),
    Any,
}

impl Hosts {
    fn include(&self, host: &str) -> bool {
        match self {
            Self::Only(own) => host == own,
            Self::Under(domain) => (host.strip_suffix(domain))
                .is_some_and(|rest| rest.is_empty() || rest.ends_with('.')),
            Self::Any => true,
        }
    }
}

impl Jar {
    /// Takes those that the response to a request for `host` and `path` sets.
    pub(super) fn keep(&mut self, host: &str, path: &str, response: &HeaderMap) {
        for value in response.get_all(SET_COOKIE) {
            let Ok(cookie) = Cookie::parse(String::from_utf8_lossy(value.as_bytes())) else {
                continue;
            };
            let hosts = match cookie.domain().filter(|domain| !domain.is_empty()) {
                Some(domain) => Hosts::Under(domain.to_ascii_lowercase()),
                None => Hosts::Only(host.to_owned()),
            };
            if !hosts.include(host) || cookie.name().len() + cookie.value().len() > MAX_BYTES {
                continue;
            }
            let stated = cookie.path().filter(|path| path.starts_with('/'));
            let parent = path.rsplit_once('/').map(|(parent, _)| parent);
            let path = stated.or(parent.filter(|parent| !parent.is_empty()));
            let after = |age| OffsetDateTime::now_utc().saturating_add(age);
            self.put(Kept {
                name: cookie.name().to_owned(),
                value: cookie.value().to_owned(),
                hosts,
                path: path.unwrap_or("/").to_owned(),
                expires: cookie.max_age().map(after).or(cookie.expires_datetime()),
            });
        }
    }

    /// In place of all with that name, for every host and path.
    pub(super) fn set(&mut self, name: &str, value: &str) {
        self.remove(name);
        self.put(Kept {
            name: name.to_owned(),
            value: value.to_owned(),
            hosts: Hosts::Any,
            path: "/".to_owned(),
            expires: None,
        });
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.0.retain(|kept| kept.name != name);
    }

    /// The newest with that name.
    pub(super) fn value(&self, name: &str) -> Option<String> {
        let newest = self.live().filter(|kept| kept.name == name).last();
        newest.map(|kept| kept.value.clone())
    }

    /// The value of `Cookie`, if there are any to send.
    pub(super) fn header(&self, host: &str, path: &str) -> Option<String> {
        let is_due = |kept: &&Kept| kept.hosts.include(host) && is_under(path, &kept.path);
        let mut due: Vec<_> = self.live().filter(is_due).collect();
        due.sort_by_key(|kept| Reverse(kept.path.len()));
        let pairs = due
            .iter()
            .map(|kept| format!("{}={}", kept.name, kept.value));
        Some(pairs.collect::<Vec<_>>().join("; ")).filter(|header| !header.is_empty())
    }

    fn put(&mut self, new: Kept) {
        self.0.retain(|old| {
            let same_hosts = old.hosts == new.hosts || old.hosts == Hosts::Any;
            old.is_live() && !(old.name == new.name && old.path == new.path && same_hosts)
        });
        if new.is_live() {
            self.0.push(new);
        }
        if self.0.len() > MAX_COOKIES {
            self.0.remove(0);
        }
    }

    fn live(&self) -> impl Iterator<Item = &Kept> {
        self.0.iter().filter(|kept| kept.is_live())
    }
}

impl Kept {
    fn is_live(&self) -> bool {
        (self.expires).is_none_or(|expires| OffsetDateTime::now_utc() < expires)
    }
}

fn is_under(path: &str, prefix: &str) -> bool {
    let rest = path.strip_prefix(prefix);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/') || prefix.ends_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn jar(host: &str, path: &str, cookies: &[&str]) -> Jar {
        let (mut jar, mut headers) = (Jar::default(), HeaderMap::new());
        for cookie in cookies {
            headers.append(SET_COOKIE, cookie.parse().unwrap());
        }
        jar.keep(host, path, &headers);
        jar
    }

    #[test]
    fn a_cookie_goes_only_to_its_hosts_and_paths() {
        let jar = jar(
            "www.a.test",
            "/shop/cart",
            &[
                "all=1; Path=/; Domain=.A.test",
                "near=2",
                "foreign=3; Path=/; Domain=b.test",
                "nonsense",
            ],
        );
        for (host, path, expected) in [
            ("www.a.test", "/shop", Some("near=2; all=1")),
            ("www.a.test", "/shop/pay", Some("near=2; all=1")),
            ("www.a.test", "/shopping", Some("all=1")),
            ("a.test", "/shop", Some("all=1")),
            ("aa.test", "/shop", None),
            ("b.test", "/", None),
        ] {
            assert_eq!(jar.header(host, path).as_deref(), expected, "{host}{path}");
        }
    }

    #[test]
    fn a_cookie_is_replaced_cleared_or_refused() {
        let (past, long) = ("Expires=Thu, 01 Jan 1970 00:00:00 GMT", "x".repeat(4096));
        for (second, expected) in [
            ("a=2", Some("a=2")),
            ("a=; Max-Age=0", None),
            ("a=; Max-Age=-1", None),
            (&format!("a=; {past}"), None),
            (&format!("a=2; Max-Age=99999999999999; {past}"), Some("a=2")),
            ("a=; Max-Age=0; Path=/other", Some("a=1")),
            (&format!("a={long}"), Some("a=1")),
        ] {
            let header = jar("a.test", "/", &["a=1", second]).header("a.test", "/");
            assert_eq!(header.as_deref(), expected, "{second}");
        }
    }
}
