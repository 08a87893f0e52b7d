//! Crashes and reloads, with requests under way.

use std::io::{ErrorKind, Read};

use crate::harness::Delivery::Relay;
use crate::harness::{Caller, PLAIN, Signal, Traffic, get, tests, wait_until};
use crate::http::{TEXT, check_echo, open_websocket};

tests! {
    a_crash_gives_502_before_a_response_and_cuts_one_that_has_begun,
    reloads_under_load_drop_no_request,
    a_websocket_stays_open_while_another_service_is_reloaded,
    a_stopping_dispatcher_finishes_a_request_and_says_close,
}

fn versioned(service: &str, version: u32) -> String {
    let table = format!("[service.{service}]\n");
    PLAIN.replace(
        &table,
        &format!("{table}env = {{ VERSION = \"{version}\" }}\n"),
    )
}

fn a_crash_gives_502_before_a_response_and_cuts_one_that_has_begun() {
    let site = Relay.start(PLAIN);
    let [mut waiting, mut reading, mut old, mut idle] = [(); 4].map(|()| site.connect());
    idle.ask(get("/a")).ok();
    waiting.send(get("/a/hang"));
    reading.send(get("/a/events"));
    assert_eq!(reading.head().status, 200);
    old.send("GET /a/events HTTP/1.0\r\n\r\n");
    assert_eq!(old.head().status, 200);
    wait_until("the handlers", || site.get("/a/streams").ok() == "3");
    site.kill("service.a");

    assert_eq!(waiting.response().status, 502);
    // There is no last chunk, so the client can tell. With HTTP/1.0, it takes a reset.
    reading.expect_close();
    let end = old.socket().read(&mut [0]).map_err(|error| error.kind());
    assert_eq!(end, Err(ErrorKind::ConnectionReset));
    site.wait_for_ok("/a");
    for mut client in [waiting, idle] {
        assert_eq!(client.ask(get("/a")).ok(), "GET /a");
    }
}

fn errand(caller: &mut Caller) {
    assert_eq!(caller.ask("GET", "/b", "").ok(), "GET /b");
    for length in [5, 100_000] {
        let body = "x".repeat(length);
        assert!(caller.ask("POST", "/a/echo", &body).ok() == body);
    }
}

fn reloads_under_load_drop_no_request() {
    let site = Relay.start(PLAIN);
    Traffic::during(site.addresses[0], errand, |load| {
        for version in 1..=3 {
            site.reload(&versioned("a", version));
            let response = site.get("/a");
            assert_eq!(response.field("x-version"), Some(&*version.to_string()));
            load.flows();
        }
        site.admin(&["restart", "dispatcher.default"]);
    });
    site.workers("service.a", 1);
}

fn a_websocket_stays_open_while_another_service_is_reloaded() {
    let site = Relay.start(PLAIN);
    let mut client = site.connect();
    open_websocket(&mut client);
    site.reload(&versioned("b", 1));
    assert_eq!(site.get("/b").field("x-version"), Some("1"));
    check_echo(&mut client, TEXT, b"still here");

    // Its own service's old process keeps it while it drains.
    site.reload(&versioned("a", 2));
    assert_eq!(site.get("/a").field("x-version"), Some("2"));
    check_echo(&mut client, TEXT, b"and here");
    drop(client);
    site.workers("service.a", 1);
}

fn a_stopping_dispatcher_finishes_a_request_and_says_close() {
    let mut site = Relay.start(PLAIN);
    let [mut busy, mut idle] = [(); 2].map(|()| site.connect());
    idle.ask(get("/a")).ok();
    busy.begin_post("/a/echo", 5);
    site.launcher().signal(Signal::TERM);
    idle.expect_close();
    let response = busy.ask("hello");
    assert_eq!(response.ok(), "hello");
    assert_eq!(response.field("connection"), Some("close"));
    busy.expect_close();
    site.expect_clean_exit();
}
