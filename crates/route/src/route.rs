//! One route of the config.

use std::fmt;
use std::str::FromStr;

use percent_encoding::percent_decode_str;

/// The most bytes in a route, which also bounds the depth of a search.
const MAX_ROUTE: usize = 512;

/// `[METHOD ][host]/path`.
///
/// The path matches by whole segments, as a prefix, and `{name}` matches any one segment. `GET`
/// also matches `HEAD`. A host is matched without its port, and in any case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    text: String,
    pub(crate) method: Option<String>,
    pub(crate) host: Option<String>,
    pub(crate) segments: Vec<Segment>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Segment {
    /// Percent-decoded.
    Literal(Vec<u8>),
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RouteError {
    #[error("the route is longer than {MAX_ROUTE} bytes")]
    TooLong,
    #[error("the route has no path")]
    NoPath,
    #[error("the route's method is not one word in capitals")]
    Method,
    #[error("the route's host is not a plain name or address")]
    Host,
    #[error("the route's path has an empty, `.` or `..` segment")]
    EmptySegment,
    #[error("the route's path has a query, a fragment or a space")]
    NotAPath,
    #[error("the route's path has a pattern that routes do not have")]
    Pattern,
}

impl RouteError {
    pub fn help(&self) -> &'static str {
        match self {
            Self::TooLong => "a route is a prefix, so give only the first segments",
            Self::NoPath => {
                "write `[METHOD ][host]/path`, such as \"/blog\" or \"GET example.com/\""
            }
            Self::Method => "write one method for each route, such as \"GET /blog\"",
            Self::Host => {
                "begin a path with `/`; write a host with no scheme, port or `*`, such as \"example.com/blog\""
            }
            Self::EmptySegment => "remove that segment",
            Self::NotAPath => "routes match the path alone; write a space in it as `%20`",
            Self::Pattern => {
                "a route already matches all that is below it; `{name}` matches any one whole segment"
            }
        }
    }
}

impl Route {
    /// How many segments of a path it matches.
    pub fn depth(&self) -> usize {
        self.segments.len()
    }

    pub fn has_host(&self) -> bool {
        self.host.is_some()
    }

    /// Whether some request is under both.
    pub fn overlaps(&self, other: &Self) -> bool {
        let mut pairs = self.segments.iter().zip(&other.segments);
        (self.takes_methods_of(other) || other.takes_methods_of(self))
            && (self.host.is_none() || other.host.is_none() || self.host == other.host)
            && pairs.all(|(own, other)| own == other || [own, other].contains(&&Segment::Any))
    }

    /// Whether every request under `other` is under this.
    pub fn covers(&self, other: &Self) -> bool {
        self.covers_by(other, Segment::eq)
    }

    /// The same, if capitals in a path make no difference.
    pub fn covers_in_any_case(&self, other: &Self) -> bool {
        self.covers_by(other, |own, other| match (own, other) {
            (Segment::Literal(own), Segment::Literal(other)) => own.eq_ignore_ascii_case(other),
            _ => false,
        })
    }

    fn covers_by(&self, other: &Self, is_same: impl Fn(&Segment, &Segment) -> bool) -> bool {
        let mut pairs = self.segments.iter().zip(&other.segments);
        self.takes_methods_of(other)
            && (self.host.is_none() || self.host == other.host)
            && self.depth() <= other.depth()
            && pairs.all(|(own, other)| *own == Segment::Any || is_same(own, other))
    }

    fn takes_methods_of(&self, other: &Self) -> bool {
        match (self.method.as_deref(), other.method.as_deref()) {
            (None, _) | (Some("GET"), Some("HEAD")) => true,
            (own, other) => own == other,
        }
    }
}

impl FromStr for Route {
    type Err = RouteError;

    fn from_str(text: &str) -> Result<Self, RouteError> {
        let text = text.trim();
        if text.len() > MAX_ROUTE {
            return Err(RouteError::TooLong);
        }
        let (front, path) = text.split_once('/').ok_or(RouteError::NoPath)?;
        let (method, host) = match front.rsplit_once(' ') {
            Some((method, host)) => (Some(parse_method(method.trim_end())?), host),
            None => (None, front),
        };
        Ok(Self {
            text: text.to_owned(),
            method,
            host: (!host.is_empty()).then(|| parse_host(host)).transpose()?,
            segments: path
                .split_terminator('/')
                .map(parse_segment)
                .collect::<Result<_, _>>()?,
        })
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

fn parse_method(method: &str) -> Result<String, RouteError> {
    match method.bytes().all(|b| b.is_ascii_uppercase() || b == b'-') {
        true => Ok(method.to_owned()),
        false => Err(RouteError::Method),
    }
}

fn parse_host(host: &str) -> Result<String, RouteError> {
    let name = host.strip_suffix('.').unwrap_or(host);
    let is_label = |label: &str| {
        !label.is_empty()
            && label
                .bytes()
                .all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
    };
    let bracketed = name
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'));
    let is_ipv6 = bracketed.is_some_and(|inner| inner.parse::<std::net::Ipv6Addr>().is_ok());
    match is_ipv6 || name.split('.').all(is_label) {
        true => Ok(name.to_ascii_lowercase()),
        false => Err(RouteError::Host),
    }
}

fn parse_segment(segment: &str) -> Result<Segment, RouteError> {
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
    if segment
        .strip_prefix('{')
        .and_then(|rest| rest.strip_suffix('}'))
        .is_some_and(is_name)
    {
        return Ok(Segment::Any);
    }
    if segment.contains(['{', '}', '*']) || segment.starts_with(':') {
        return Err(RouteError::Pattern);
    }
    if segment.contains(|c: char| matches!(c, '?' | '#') || c.is_whitespace() || c.is_control()) {
        return Err(RouteError::NotAPath);
    }
    let literal: Vec<u8> = percent_decode_str(segment).collect();
    match &literal[..] {
        b"" | b"." | b".." => Err(RouteError::EmptySegment),
        _ => Ok(Segment::Literal(literal)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_part_is_read() {
        let route: Route = "POST A.test/caf%C3%A9/{id}/".parse().unwrap();
        assert_eq!(route.method.as_deref(), Some("POST"));
        assert_eq!(route.host.as_deref(), Some("a.test"));
        assert_eq!(
            route.segments,
            [Segment::Literal("café".into()), Segment::Any]
        );
        assert_eq!("/".parse::<Route>().unwrap().segments, []);
        assert!("[::1]/".parse::<Route>().is_ok());
    }

    #[test]
    fn each_common_mistake_has_its_own_error() {
        for (text, error) in [
            ("blog", RouteError::NoPath),
            ("get /blog", RouteError::Method),
            ("GET POST /blog", RouteError::Method),
            ("http://a.test/", RouteError::Host),
            ("a.test:80/", RouteError::Host),
            ("*.a.test/", RouteError::Host),
            ("//", RouteError::EmptySegment),
            ("/a/../b", RouteError::EmptySegment),
            ("/a?b", RouteError::NotAPath),
            ("/a/*", RouteError::Pattern),
            ("/a/{*rest}", RouteError::Pattern),
            ("/a/:id", RouteError::Pattern),
            (&"/a".repeat(300), RouteError::TooLong),
        ] {
            assert_eq!(text.parse::<Route>(), Err(error), "{text}");
        }
    }
}
