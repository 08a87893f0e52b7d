//! Heads that are split, large, slow or wrong.

use crate::harness::{Client, Delivery, PLAIN, Site, get, pause, post, request, tests};

tests! {
    a_request_split_at_any_byte_gets_the_same_response on EachDelivery,
    a_request_sent_byte_by_byte_is_served on EachDelivery,
    only_the_request_line_counts_toward_its_limit on EachDelivery,
    a_head_of_64_kib_in_one_field_is_served_and_a_larger_gets_431 on EachDelivery,
    a_head_of_64_kib_in_thousands_of_fields_is_served_and_a_larger_gets_431 on EachDelivery,
    a_malformed_head_gets_400_and_a_close on EachDelivery,
    a_slow_head_gets_408_and_a_close on EachDelivery,
}

const MAX_LINE: usize = 8 * 1024;
const MAX_HEAD: usize = 64 * 1024;

/// Sends `bytes` first on one connection, where the dispatcher reads them, and after another
/// request on a second, where service `a` does.
fn send_first_and_later(site: &Site, bytes: &[u8]) -> [Client; 2] {
    let (mut first, mut later) = (site.connect(), site.connect());
    first.send(bytes);
    later.send([&get("/a"), bytes].concat());
    later.response().ok();
    [first, later]
}

#[track_caller]
fn check_refusal(site: &Site, bytes: &[u8], status: u16) {
    for mut client in send_first_and_later(site, bytes) {
        let response = client.response();
        let shown = String::from_utf8_lossy(bytes);
        assert_eq!(response.status, status, "{shown:.100}");
        assert_eq!(response.field("connection"), Some("close"));
        client.expect_close();
    }
}

fn chunked_upload(target: &str) -> Vec<u8> {
    let head = request("POST", target, &["Transfer-Encoding: chunked"]);
    [&head[..], b"2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n"].concat()
}

fn a_request_split_at_any_byte_gets_the_same_response(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    for (request, service) in [
        (post("/a/echo", "hello"), "a"),
        (chunked_upload("/b/echo"), "b"),
    ] {
        // A service keeps a connection through the short pause, and hands it back in the long one.
        for milliseconds in [5, 200] {
            for at in (1..request.len()).collect::<Vec<_>>().chunks(32) {
                let begin = |&at: &usize| (at, send_first_and_later(&site, &request[..at]));
                let begun: Vec<_> = at.iter().map(begin).collect();
                pause(milliseconds);
                for (at, clients) in begun {
                    for mut client in clients {
                        let response = client.ask(&request[at..]);
                        assert_eq!(response.ok(), "hello", "split at {at}");
                        assert_eq!(response.service(), Some(service), "split at {at}");
                    }
                }
            }
        }
    }
}

fn a_request_sent_byte_by_byte_is_served(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    let mut client = site.connect();
    for byte in [chunked_upload("/a/echo"), get("/a"), get("/b")].concat() {
        client.send([byte]);
        pause(2);
    }
    for expected in ["hello", "GET /a", "GET /b"] {
        assert_eq!(client.response().ok(), expected);
    }
}

fn only_the_request_line_counts_toward_its_limit(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    let body = "x".repeat(32 * 1024);
    for mut client in send_first_and_later(&site, &post("/a/echo", &body)) {
        assert!(client.response().ok() == body);
    }

    let longest = format!("/a/{}", "x".repeat(MAX_LINE - "GET /a/ HTTP/1.1".len()));
    for mut client in send_first_and_later(&site, &get(&longest)) {
        assert!(client.response().ok() == format!("GET {longest}"));
    }
    check_refusal(&site, &get(&format!("{longest}x")), 414);
}

fn a_head_of_64_kib_in_one_field_is_served_and_a_larger_gets_431(delivery: Delivery) {
    check_largest_head(delivery, 0);
}

fn a_head_of_64_kib_in_thousands_of_fields_is_served_and_a_larger_gets_431(delivery: Delivery) {
    check_largest_head(delivery, 5000);
}

/// The head has this many small fields, and one that fills the rest.
fn check_largest_head(delivery: Delivery, small_fields: usize) {
    let site = delivery.start(PLAIN);
    let head_of = |length: usize| {
        let mut head = String::from("GET /a/fields HTTP/1.1\r\nhost: site.test\r\n");
        head.extend((0..small_fields).map(|number| format!("f{number}: {}\r\n", number % 10)));
        let rest = length - head.len() - "cookie: \r\n\r\n".len();
        head + &format!("cookie: {}\r\n\r\n", "x".repeat(rest))
    };
    let sorted = |fields: &str| {
        let mut lines: Vec<_> = fields.trim_end().lines().map(String::from).collect();
        lines.sort();
        lines
    };

    let head = head_of(MAX_HEAD);
    let sent = sorted(head.split_once("\r\n").unwrap().1);
    for mut client in send_first_and_later(&site, head.as_bytes()) {
        assert!(sorted(&client.response().ok()) == sent);
        assert!(sorted(&client.ask(&head).ok()) == sent);
        assert_eq!(client.ask(get("/b")).ok(), "GET /b");
    }
    check_refusal(&site, head_of(MAX_HEAD + 1).as_bytes(), 431);
}

fn a_malformed_head_gets_400_and_a_close(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    let with = |fields| request("POST", "/a/echo", fields);
    for head in [
        b"hello\r\n\r\n".to_vec(),
        // The start of a TLS handshake, which has no line ending to wait for.
        b"\x16\x03\x01\x02\x00\x01".to_vec(),
        b"GET /a HTTP/1.1\r\n\r\n".to_vec(),
        get("a"),
        get("/a b"),
        with(&["Host: a.test", "Host: b.test"]),
        with(&["Name : value"]),
        with(&["Name: value", " folded"]),
        with(&["Content-Length: +1"]),
        with(&["Content-Length: 1", "Content-Length: 2"]),
        with(&["Content-Length: 1", "Transfer-Encoding: chunked"]),
        with(&["Transfer-Encoding: gzip"]),
    ] {
        check_refusal(&site, &head, 400);
    }
}

fn a_slow_head_gets_408_and_a_close(delivery: Delivery) {
    let listener = "[[listener]]\naddress = \"127.0.0.1:0\"\nhead_timeout = \"500ms\"\n";
    let site = delivery.start(&format!("{PLAIN}{listener}"));
    check_refusal(&site, b"GET /a HTTP/1.1\r\nHost: si", 408);
}
