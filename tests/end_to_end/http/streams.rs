//! Responses that do not end, and upgraded connections.

use std::time::Duration;

use rustix::net::sockopt::set_socket_linger;

use crate::harness::{Client, Delivery, PLAIN, Process, get, pause, request, tests, wait_until};

tests! {
    an_endless_response_is_dropped_when_its_client_leaves on EachDelivery,
    a_handler_is_dropped_when_its_client_resets_the_connection on EachDelivery,
    a_client_that_closes_long_after_its_request_has_left on EachDelivery,
    each_event_arrives_at_once_for_a_client_that_accepts_gzip on EachDelivery,
    a_websocket_opens_talks_and_closes on EachDelivery,
    a_websocket_stays_open_while_another_service_is_replaced on EachDelivery,
}

fn an_endless_response_is_dropped_when_its_client_leaves(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    let members = site.members();
    let mut client = site.connect();
    client.send(get("/a/endless"));
    assert_eq!(client.head().status, 200);
    let socket = client.server_socket();
    assert_eq!(site.get("/a/streams").ok(), "1");
    // Nothing spins while the client is not reading, nor after it has left.
    members.values().for_each(Process::wait_until_idle);
    drop(client);
    members.values().for_each(Process::wait_until_idle);

    wait_until("the socket to be let go", || {
        !members.values().any(|process| process.holds(&socket))
    });
    assert_eq!(site.get("/a/streams").ok(), "0");
    site.access_log().wait_for("/a/endless HTTP/1.1\" 200 ");
}

fn a_handler_is_dropped_when_its_client_resets_the_connection(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    let mut client = site.connect();
    client.send(get("/a/hang"));
    wait_until("the handler", || site.get("/a/streams").ok() == "1");
    set_socket_linger(client.socket(), Some(Duration::ZERO)).unwrap();
    drop(client);
    site.access_log().wait_for("/a/hang HTTP/1.1\" 499 ");
    assert_eq!(site.get("/a/streams").ok(), "0");
}

/// The one that closes with its request is the control: it would be the first to be given up on.
fn a_client_that_closes_long_after_its_request_has_left(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    let [mut waiting, mut unanswered, mut listening] = [(); 3].map(|()| site.connect());
    unanswered.send(get("/a/hang"));
    listening.send(get("/a/events"));
    assert_eq!(listening.head().status, 200);
    wait_until("the handlers", || site.get("/a/streams").ok() == "2");
    waiting.send(get("/a/events"));
    waiting.finish_sending();
    assert_eq!(waiting.head().status, 200);
    // Nothing spins on a connection that is half closed.
    site.member("dispatcher.default").wait_until_idle();
    site.member("service.a").wait_until_idle();
    pause(1500);
    drop((unanswered, listening));
    wait_until("their end", || site.get("/a/streams").ok() == "1");
    site.access_log().wait_for("/a/hang HTTP/1.1\" 499 ");
    site.post("/a/publish", "news").ok();
    assert_eq!(waiting.chunk(), Some("data: news\n\n".into()));
}

fn each_event_arrives_at_once_for_a_client_that_accepts_gzip(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    let accepting = |target| request("GET", target, &["Accept-Encoding: gzip"]);
    let mut client = site.connect();
    let prose = client.ask(accepting("/a/prose"));
    assert_eq!(prose.field("content-encoding"), Some("gzip"));

    client.send(accepting("/a/events"));
    let head = client.head();
    assert_eq!(head.field("content-type"), Some("text/event-stream"));
    // The next event is made only after this one has arrived.
    for (text, milliseconds) in [("one", 0), ("two", 200), ("three", 0)] {
        pause(milliseconds);
        site.post("/a/publish", text).ok();
        assert_eq!(client.chunk(), Some(format!("data: {text}\n\n").into()));
    }
}

/// The first bytes of whole frames.
pub(crate) const TEXT: u8 = 0x81;
const CLOSE: u8 = 0x88;

/// The key and its answer are the example in RFC 6455.
pub(crate) fn open_websocket(client: &mut Client) {
    let fields = [
        "Connection: keep-alive, Upgrade",
        "Upgrade: websocket",
        "Sec-WebSocket-Version: 13",
        "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==",
    ];
    client.send(request("GET", "/a/websocket", &fields));
    let head = client.head();
    assert_eq!(head.status, 101);
    let accept = head.field("sec-websocket-accept");
    assert_eq!(accept, Some("s3pPLMBiTxaQ9kYGzzhZRbK+xOo="));
}

/// Sends a short frame with a mask of zeros, and expects the same frame back.
#[track_caller]
pub(crate) fn check_echo(client: &mut Client, kind: u8, payload: &[u8]) {
    let length = u8::try_from(payload.len()).unwrap();
    client.send([&[kind, 0x80 | length, 0, 0, 0, 0], payload].concat());
    let expected = [&[kind, length], payload].concat();
    assert_eq!(client.bytes(expected.len()), expected);
}

fn a_websocket_opens_talks_and_closes(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    for earlier in [None, Some("/a"), Some("/b")] {
        let mut client = site.connect();
        if let Some(target) = earlier {
            client.ask(get(target)).ok();
        }
        open_websocket(&mut client);
        check_echo(&mut client, TEXT, b"hello");
        // Neither silence nor what looks like a request makes the service hand it back.
        pause(200);
        check_echo(&mut client, TEXT, &get("/b"));
        check_echo(&mut client, CLOSE, &1000_u16.to_be_bytes());
        client.expect_close();
    }
    (site.access_log()).wait_for_lines(3, "/a/websocket HTTP/1.1\" 101 ");
}

fn a_websocket_stays_open_while_another_service_is_replaced(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    let mut client = site.connect();
    open_websocket(&mut client);
    site.kill("service.b");
    site.wait_for_ok("/b");
    check_echo(&mut client, TEXT, b"still here");
}
