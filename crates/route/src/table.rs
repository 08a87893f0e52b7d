//! Picks the most specific route for a request.

use std::borrow::Cow;
use std::collections::BTreeMap;

use percent_encoding::percent_decode;

use crate::route::{Route, Segment};

/// Routes, each with a value.
///
/// A route with a host beats one without. Then paths are compared from the left: a literal segment
/// beats `{name}`, which beats the end of the route. Last, a method beats none.
pub struct Table<T> {
    entries: Vec<(Route, T)>,
    hosts: BTreeMap<String, Node>,
    any_host: Node,
}

/// Why a request has no route.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Miss {
    NoRoute,
    /// A service that tidied the path would arrive under a route that the path as sent is not under.
    AmbiguousPath,
}

#[derive(Default)]
struct Node {
    literals: BTreeMap<Vec<u8>, Node>,
    any_segment: Option<Box<Node>>,
    /// The routes that end here, as places in `entries`.
    methods: BTreeMap<String, usize>,
    any_method: Option<usize>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
            hosts: BTreeMap::new(),
            any_host: Node::default(),
        }
    }
}

impl<T> Table<T> {
    /// Adds a route, or gives the value of the one that it ties with.
    pub fn insert(&mut self, route: Route, value: T) -> Result<(), &T> {
        let mut node = match &route.host {
            Some(host) => self.hosts.entry(host.clone()).or_default(),
            None => &mut self.any_host,
        };
        for segment in &route.segments {
            node = match segment {
                Segment::Literal(literal) => node.literals.entry(literal.clone()).or_default(),
                Segment::Any => node.any_segment.get_or_insert_default(),
            };
        }
        let new = self.entries.len();
        let place = *match &route.method {
            Some(method) => node.methods.entry(method.clone()).or_insert(new),
            None => node.any_method.get_or_insert(new),
        };
        if place != new {
            return Err(&self.entries[place].1);
        }
        self.entries.push((route, value));
        Ok(())
    }

    /// `host` has no port, and `path` has no query.
    ///
    /// Services see the path as it was sent, and some tidy it: they decode `%2F`, merge slashes or
    /// resolve `..`. A path that tidying would move under another route is refused.
    pub fn find(&self, method: &str, host: &str, path: &str) -> Result<&T, Miss> {
        let path = path.strip_prefix('/').ok_or(Miss::NoRoute)?.as_bytes();
        let as_sent = segments(path).map(|segment| Cow::from(percent_decode(segment)));
        let found = self.search(method, host, as_sent.clone());

        let decoded = Cow::from(percent_decode(path));
        let tidied = segments(&decoded).filter(|segment| !segment.is_empty());
        if tidied
            .clone()
            .any(|segment| segment == b"." || segment == b"..")
        {
            return Err(Miss::AmbiguousPath);
        }
        let could_differ = decoded.len() < path.len()
            || path.starts_with(b"/")
            || path.windows(2).any(|pair| pair == b"//");
        if could_differ
            && let Some(other) = self.search(method, host, tidied.map(Cow::from))
            && !is_under(&self.entries[other].0, as_sent)
        {
            return Err(Miss::AmbiguousPath);
        }
        found
            .map(|place| &self.entries[place].1)
            .ok_or(Miss::NoRoute)
    }

    fn search<'a>(&self, method: &str, host: &str, path: impl Path<'a>) -> Option<usize> {
        let own = (!self.hosts.is_empty()).then(|| self.hosts.get(&host.to_ascii_lowercase()));
        let mut roots = own.flatten().into_iter().chain([&self.any_host]);
        roots.find_map(|root| root.search(method, path.clone()))
    }
}

/// A request's segments, decoded.
trait Path<'a>: Iterator<Item = Cow<'a, [u8]>> + Clone {}
impl<'a, I: Iterator<Item = Cow<'a, [u8]>> + Clone> Path<'a> for I {}

impl Node {
    fn search<'a>(&self, method: &str, mut path: impl Path<'a>) -> Option<usize> {
        let deeper = path
            .next()
            .filter(|segment| !segment.is_empty())
            .and_then(|segment| {
                let mut next = self
                    .literals
                    .get(&*segment)
                    .into_iter()
                    .chain(self.any_segment.as_deref());
                next.find_map(|node| node.search(method, path.clone()))
            });
        deeper
            .or_else(|| self.methods.get(method).copied())
            .or_else(|| {
                self.methods
                    .get("GET")
                    .copied()
                    .filter(|_| method == "HEAD")
            })
            .or(self.any_method)
    }
}

fn segments(path: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    path.split(|&byte| byte == b'/')
}

fn is_under<'a>(route: &Route, mut path: impl Path<'a>) -> bool {
    route
        .segments
        .iter()
        .all(|wanted| match (wanted, path.next()) {
            (Segment::Literal(literal), Some(segment)) => **literal == *segment,
            (Segment::Any, Some(segment)) => !segment.is_empty(),
            (_, None) => false,
        })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;

    /// Leaves out each route that ties with an earlier one.
    fn table(routes: &[impl AsRef<str>]) -> Table<String> {
        let mut table = Table::default();
        for text in routes.iter().map(AsRef::as_ref) {
            let _ = table.insert(text.parse().unwrap(), text.to_owned());
        }
        table
    }

    fn get<'t>(table: &'t Table<String>, path: &str) -> Result<&'t str, Miss> {
        table.find("GET", "a.test", path).map(String::as_str)
    }

    #[test]
    fn a_prefix_ends_at_a_segment() {
        let table = table(&["/null", "/café"]);
        for path in ["/null", "/null/", "/null/x"] {
            assert_eq!(get(&table, path), Ok("/null"));
        }
        assert_eq!(get(&table, "/caf%C3%A9"), Ok("/café"));
        for path in ["/nullable", "/nul", "/", "*"] {
            assert_eq!(get(&table, path), Err(Miss::NoRoute));
        }
    }

    #[test]
    fn routes_of_one_shape_tie() {
        let mut table = table(&["GET a.test/x/{id}"]);
        let tie = table.insert("GET A.test/x/{name}/".parse().unwrap(), String::new());
        assert_eq!(tie.unwrap_err(), "GET a.test/x/{id}");
        assert!(
            table
                .insert("a.test/x/{id}".parse().unwrap(), String::new())
                .is_ok()
        );
    }

    #[test]
    fn an_odd_path_is_refused_only_if_tidying_could_move_it() {
        let table = table(&["/", "/a", "/a/b", "/b", "/files/{name}/meta"]);
        for path in [
            "/a/../b",
            "/a/%2e%2E/b",
            "/a/..%2Fb",
            "/./b",
            "/a%2Fb",
            "//b",
            "/a//b",
        ] {
            assert_eq!(get(&table, path), Err(Miss::AmbiguousPath), "{path}");
        }
        assert_eq!(get(&table, "/b/x%2Fy"), Ok("/b"));
        assert_eq!(get(&table, "/b//x/..y"), Ok("/b"));
        assert_eq!(get(&table, "/files/x%2Fy/meta"), Ok("/files/{name}/meta"));
    }

    fn path(segments: &'static [&'static str]) -> impl Strategy<Value = String> {
        prop::collection::vec(select(segments), 0..4)
            .prop_map(|parts| format!("/{}", parts.join("/")))
    }

    fn routes() -> impl Strategy<Value = Vec<String>> {
        let route = (
            select(&["", "", "GET ", "HEAD ", "POST "][..]),
            select(&["", "", "a.test", "b.test"][..]),
            path(&["a", "b", "{x}"]),
        );
        prop::collection::vec(route.prop_map(|(m, h, p)| format!("{m}{h}{p}")), 0..16)
    }

    /// The documented order, written the slow way. `None` if the route does not match.
    fn rank(route: &Route, method: &str, host: &str, path: &str) -> Option<(bool, Vec<bool>, u8)> {
        let method_rank = match route.method.as_deref() {
            Some(own) if own == method => 2,
            Some("GET") if method == "HEAD" => 1,
            Some(_) => return None,
            None => 0,
        };
        let parts: Vec<_> = path.split('/').filter(|part| !part.is_empty()).collect();
        let matches = route
            .host
            .as_ref()
            .is_none_or(|own| own.eq_ignore_ascii_case(host))
            && route.segments.len() <= parts.len()
            && (route.segments.iter().zip(parts))
                .all(|(own, part)| *own == Segment::Any || *own == Segment::Literal(part.into()));
        let literals = route
            .segments
            .iter()
            .map(|own| *own != Segment::Any)
            .collect();
        matches.then_some((route.host.is_some(), literals, method_rank))
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_most_specific_route_wins(
            routes in routes(),
            method in select(&["GET", "HEAD", "POST"][..]),
            host in select(&["a.test", "B.TEST", "c.test"][..]),
            path in path(&["a", "b", "ab"]),
        ) {
            let ranked = routes.iter().filter_map(|text| {
                Some((rank(&text.parse().unwrap(), method, host, &path)?, text))
            });
            let expected = ranked.max().map(|(_, text)| text).ok_or(Miss::NoRoute);
            let table = table(&routes);
            prop_assert_eq!(table.find(method, host, &path), expected);
        }

        #[test]
        fn no_spelling_of_a_path_gets_around_a_route(
            path in path(&["a", "b", "%61", "", ".", "..", "%2e%2e", "a%2Fb", "%2F", "..%2Fa"]),
        ) {
            let decoded = percent_decode(path.as_bytes()).decode_utf8().unwrap();
            let mut resolved = Vec::new();
            for part in decoded.split('/') {
                match part {
                    "" | "." => {}
                    ".." => drop(resolved.pop()),
                    part => resolved.push(part),
                }
            }
            let table = table(&["/", "/a/b"]);
            if let Ok(route) = get(&table, &path) {
                prop_assert_eq!(route == "/a/b", resolved.starts_with(&["a", "b"]));
            }
        }
    }
}
