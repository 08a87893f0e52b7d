//! Which service gets a request, and what it is told.

use crate::harness::{Client, Delivery, PLAIN, Site, assert_has, get, request, tests};

tests! {
    a_prefix_ends_at_a_segment_and_the_longest_wins on EachDelivery,
    a_route_with_a_method_gets_only_that_method on EachDelivery,
    a_host_matches_whatever_its_case_or_port on EachDelivery,
    an_absolute_target_is_routed_by_its_own_host on EachDelivery,
    an_untidy_path_never_reaches_a_service_past_anothers_route on EachDelivery,
    a_service_is_reached_only_on_its_listeners on EachDelivery,
    a_handler_knows_the_clients_address on EachDelivery,
    a_handler_formats_a_local_time on EachDelivery needs [TimeZones],
}

/// The routes are those of services `a` and `b`, as TOML.
fn start(delivery: Delivery, a: &str, b: &str) -> Site {
    delivery.start(&PLAIN.replace(r#"["/a"]"#, a).replace(r#"["/b"]"#, b))
}

/// Checks who answers: a service, or the dispatcher with a status. The dispatcher routes a first
/// request and the service that has the connection routes a later one, so each is asked.
#[track_caller]
fn check(site: &Site, request: &[u8], expected: Result<&str, u16>) {
    for earlier in [None, Some("/a"), Some("/b")] {
        let mut client = site.connect();
        client.send([&earlier.map(get).unwrap_or_default(), request].concat());
        if earlier.is_some() {
            client.response().ok();
        }
        let response = client.head();
        let shown = String::from_utf8_lossy(request);
        let answerer = response.service().ok_or(response.status);
        assert_eq!(answerer, expected, "{shown:?} after {earlier:?}");
    }
}

fn a_prefix_ends_at_a_segment_and_the_longest_wins(delivery: Delivery) {
    let site = start(
        delivery,
        r#"["/a", "/null"]"#,
        r#"["/b", "/null/{id}/photo"]"#,
    );
    for target in ["/null", "/null/", "/null?id=5", "/null/7", "/null/7/photos"] {
        check(&site, &get(target), Ok("a"));
    }
    for target in ["/null/7/photo", "/null/ann/photo/big"] {
        check(&site, &get(target), Ok("b"));
        assert_eq!(site.get(target).ok(), format!("GET {target}"));
    }
    for target in ["/nullable", "/nul", "/NULL", "/", "/x/null", "/?/null"] {
        check(&site, &get(target), Err(404));
    }
}

fn a_route_with_a_method_gets_only_that_method(delivery: Delivery) {
    let site = start(
        delivery,
        r#"["/a", "GET /x", "/y"]"#,
        r#"["/b", "POST /x", "PUT /y"]"#,
    );
    for (method, target, expected) in [
        ("GET", "/x", Ok("a")),
        ("HEAD", "/x", Ok("a")),
        ("POST", "/x", Ok("b")),
        ("DELETE", "/x", Err(404)),
        ("PUT", "/y", Ok("b")),
        ("PROPFIND", "/y", Ok("a")),
    ] {
        check(&site, &request(method, target, &[]), expected);
    }
}

fn start_with_hosts(delivery: Delivery) -> Site {
    start(delivery, r#"["/a", "a.test/x"]"#, r#"["/b", "b.test/x"]"#)
}

fn a_host_matches_whatever_its_case_or_port(delivery: Delivery) {
    let site = start_with_hosts(delivery);
    for (host, expected) in [
        ("Host: a.test", Ok("a")),
        ("Host: A.TEST:80", Ok("a")),
        ("Host: b.test:8080", Ok("b")),
        ("Host: www.a.test", Err(404)),
    ] {
        check(&site, &request("GET", "/x", &[host]), expected);
    }
}

fn an_absolute_target_is_routed_by_its_own_host(delivery: Delivery) {
    let site = start_with_hosts(delivery);
    let request = request("GET", "http://a.test/x/fields", &["Host: b.test"]);
    check(&site, &request, Ok("a"));
    assert_eq!(site.ask(request).ok(), "host: a.test\r\n");
}

/// `a` has all that `b` does not, so a path that slipped past the route of `b` would be served.
fn an_untidy_path_never_reaches_a_service_past_anothers_route(delivery: Delivery) {
    let site = start(delivery, r#"["/"]"#, r#"["/b", "/a/b"]"#);
    for target in [
        "/a/../b",
        "/a/%2e%2e/b",
        "/./b",
        "/b/..",
        "/a%2Fb",
        "//b",
        "/a//b",
    ] {
        check(&site, &get(target), Err(400));
    }
    check(&site, &get("/%62"), Ok("b"));
    for harmless in ["/a%2Fc", "//c", "/a/..b"] {
        check(&site, &get(harmless), Ok("a"));
        assert_eq!(site.get(harmless).ok(), format!("GET {harmless}"));
    }
}

fn a_service_is_reached_only_on_its_listeners(delivery: Delivery) {
    let site = delivery.start(&format!(
        r#"{PLAIN}listeners = ["inner"]

[[listener]]
name = "inner"
address = "127.0.0.1:0"

[[listener]]
name = "outer"
address = "127.0.0.1:0"
"#
    ));
    let statuses = |address| {
        let mut client = Client::connect(address);
        ["/b", "/a", "/b"].map(|target| client.ask(get(target)).status)
    };
    assert_eq!(statuses(site.addresses[0]), [200, 200, 200]);
    assert_eq!(statuses(site.addresses[1]), [404, 200, 404]);
}

fn a_handler_knows_the_clients_address(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    let mut client = site.connect();
    let address = client.socket().local_addr().unwrap().to_string();
    for target in ["/a/client", "/a/client", "/b/client"] {
        let request = request("GET", target, &["X-Forwarded-For: 192.0.2.1"]);
        assert_eq!(client.ask(request).ok(), address);
    }
}

fn a_handler_formats_a_local_time(delivery: Delivery) {
    let mut site = delivery.site(PLAIN);
    site.run(site.command().env("TZ", "Asia/Tokyo"));
    assert_has(&site.get("/a/epoch").ok(), "1970-01-01 09:00 JST");
}
