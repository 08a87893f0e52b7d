//! A route reads back as it prints, and no path with a dot segment is routed. The first line is
//! a method, a host and a path; each other line is a route.
#![no_main]

use casemate_route::{Route, Table};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let mut lines = input.lines();
    let request: Vec<_> = lines.next().unwrap_or_default().splitn(3, ' ').collect();
    let mut table = Table::default();
    for route in lines.filter_map(|line| line.parse::<Route>().ok()) {
        assert_eq!(route.to_string().parse().as_ref(), Ok(&route));
        let _ = table.insert(route, ());
    }
    if let [method, host, path] = request[..]
        && path.starts_with('/')
        && table.find(method, host, path).is_ok()
    {
        assert!(
            path.split('/')
                .all(|segment| segment != "." && segment != "..")
        );
    }
});
