//! Each process on a request's path charges the right account.

use serde_json::Value;

use crate::harness::{Delivery, Signal, Site, WITH_DATABASE, get, post, tests, wait_for};
use crate::http2::Http2;
use crate::tls;

tests! {
    each_request_on_a_connection_is_counted_once_under_its_own_route on EachDelivery,
    a_merged_statement_is_split_among_its_callers,
    handshakes_filters_streams_and_calls_are_each_charged,
}

fn usage(site: &Site) -> Value {
    serde_json::from_str(&site.admin(&["usage", "--by", "route", "--json"])).unwrap()
}

/// Waits until it has a figure that is at least `least`, by its path as in `/daemons/requests`.
#[track_caller]
fn account(site: &Site, service: &str, route: Option<&str>, figure: &str, least: u64) -> Value {
    wait_for(&format!("{figure} of {service} {route:?}"), || {
        let is_it = |row: &&Value| row["service"] == service && row["route"].as_str() == route;
        let usage = usage(site);
        let row = usage["accounts"].as_array().unwrap().iter().find(is_it)?;
        (number(row, figure) >= least).then(|| row.clone())
    })
}

#[track_caller]
fn number(row: &Value, figure: &str) -> u64 {
    row.pointer(figure).unwrap().as_u64().unwrap()
}

fn each_request_on_a_connection_is_counted_once_under_its_own_route(delivery: Delivery) {
    let config = r#"
        [service.a]
        binary = "bin/test-service"
        routes = ["/a"]

        [service.assets]
        static = "public"
        routes = ["/one", "/two"]
    "#;
    let mut site = delivery.site(config);
    site.write("public/a.txt", "hello");
    site.run(&mut site.command());
    let mut client = site.connect();
    for route in ["/two", "/one", "/one", "/two", "/one"] {
        assert_eq!(client.ask(get(&format!("{route}/a.txt"))).ok(), "hello");
    }

    let (counter, other) = match delivery {
        Delivery::Handoff => ("self_reported", "daemons"),
        Delivery::Relay => ("daemons", "self_reported"),
    };
    let head = get("/one/a.txt").len() as u64;
    for (route, requests) in [("/one", 3), ("/two", 2)] {
        let wait = |figure: &str, least| account(&site, "assets", Some(route), figure, least);
        wait("/self_reported/cpu_ns", 1);
        let row = wait(&format!("/{counter}/bytes_out"), 5 * requests);
        let counts = |source: &str| {
            ["requests", "bytes_in", "bytes_out"].map(|it| row[source][it].as_u64().unwrap())
        };
        assert_eq!(counts(counter), [1, head, 5].map(|each| each * requests));
        assert_eq!(counts(other), [0; 3]);
    }
    // However it was delivered, the dispatcher routed the first, and had it wait.
    account(&site, "assets", Some("/two"), "/daemons/cpu_ns", 1);
    account(&site, "assets", Some("/two"), "/daemons/queue_ns", 1);
}

fn a_merged_statement_is_split_among_its_callers() {
    let site = Site::start(&WITH_DATABASE.replace(r#"["/b"]"#, r#"["/few", "/many"]"#));
    site.ask(post("/a/notes/1", "text")).ok();
    let proxy = site.member("dbproxy.main");
    proxy.freeze();
    let clients = ["/many", "/few", "/many", "/many"].map(|route| {
        let mut client = site.connect();
        client.send(get(&format!("{route}/notes/1")));
        client
    });
    (site.service_log()).wait_for_lines(clients.len(), "looking up note");
    site.member("service.b").wait_until_idle();
    proxy.signal(Signal::CONT);
    for mut client in clients {
        assert_eq!(client.response().ok(), "text");
    }

    let charged = |route| account(&site, "b", Some(route), "/daemons/database_ns", 1);
    let (few, many) = (charged("/few"), charged("/many"));
    assert_eq!(number(&few, "/daemons/database_calls"), 1);
    for figure in ["/daemons/database_calls", "/daemons/database_ns"] {
        assert_eq!(number(&many, figure), 3 * number(&few, figure), "{figure}");
    }
    let writer = account(&site, "a", Some("/a"), "/daemons/database_ns", 1);
    assert_eq!(number(&writer, "/daemons/database_calls"), 1);
}

fn handshakes_filters_streams_and_calls_are_each_charged() {
    let services = r#"
        [service.a]
        binary = "bin/test-service"
        routes = ["/unused", "/a"]
        calls = ["m"]

        [service.m]
        binary = "bin/test-service"
        routes = ["/m"]
        internal_routes = ["/aside", "/in"]

        [service.gate]
        binary = "bin/test-service"
        settings = { is_filter = true }
    "#;
    let site = tls::start_with(services, "filters = [\"gate\"]");
    let (client, body) = (Http2::connect(site.addresses[0]), "x".repeat(100_000));
    assert_eq!(client.post("/a/call/m/in/echo", &body).ok(), body);

    let length = body.len() as u64;
    for (service, route) in [("a", "/a"), ("m", "/in")] {
        let row = account(&site, service, Some(route), "/daemons/bytes_out", length);
        let figure = |name: &str| row["daemons"][name].as_u64().unwrap();
        assert_eq!((figure("requests"), figure("bytes_out")), (1, length));
        assert!((length + 1..length + 1000).contains(&figure("bytes_in")));
        assert!(figure("cpu_ns") > 0);
    }
    let filter = account(&site, "gate", None, "/daemons/requests", 1);
    assert_eq!(number(&filter, "/daemons/requests"), 1);

    let usage = usage(&site);
    let is_dispatcher = |it: &&Value| it["name"].as_str().unwrap().starts_with("dispatcher.");
    let members = usage["members"].as_array().unwrap();
    let overheads = &members.iter().find(is_dispatcher).unwrap()["overheads_ns"];
    for name in ["tls", "waits", "channels", "connections", "startup"] {
        assert!(overheads[name].as_u64() > Some(0), "{name} in {overheads}");
    }
}
