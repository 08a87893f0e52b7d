//! `body_limit`.

use super::{LAST, MULTIPART, UPLOADS, assert_bare, config, part};
use crate::harness::{Delivery, assert_has, get, post, request, tests};

tests! {
    a_declared_length_is_refused_at_once_and_the_log_names_the_line_to_raise on EachDelivery,
    a_chunked_body_is_refused_however_it_is_read on EachDelivery,
    raising_it_is_enough_and_a_route_can_still_be_stricter on EachDelivery,
}

const DEFAULT: usize = 2 * 1024 * 1024;

fn chunked(target: &str, body: &str) -> Vec<u8> {
    let mut bytes = request("POST", target, &["Transfer-Encoding: chunked", MULTIPART]);
    for chunk in body.as_bytes().chunks(300).chain([&[][..]]) {
        bytes.extend([format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
    }
    bytes
}

fn a_declared_length_is_refused_at_once_and_the_log_names_the_line_to_raise(delivery: Delivery) {
    let site = delivery.start(&config(""));
    let careless = |length| site.post("/a/careless", vec![b'x'; length]);
    assert_eq!(careless(DEFAULT).ok(), DEFAULT.to_string());
    assert_bare(&careless(DEFAULT + 1), 413);

    // No "100 Continue" comes first, and it is the same for a handler that would not read it.
    let length = format!("Content-Length: {}", DEFAULT + 1);
    for target in ["/a/echo", "/a/ignored"] {
        let mut client = site.connect();
        let head = request("POST", target, &["Expect: 100-continue", &length]);
        assert_bare(&client.ask(head), 413);
        client.expect_close();
    }

    let log = site.service_log();
    let cause = log.wait_for("WARN service.a the request's body is larger");
    assert_has(&cause, "`body_limit` is 2097152 bytes request=");
    assert_has(&log.wait_for("  --> "), "casemate.toml:");
    log.wait_for("raise `body_limit` under [service.a]");
}

fn a_chunked_body_is_refused_however_it_is_read(delivery: Delivery) {
    let mut site = delivery.start(&config(&format!("body_limit = \"1KB\"\n{UPLOADS}")));
    let body = |length: usize| {
        let content = "x".repeat(length - part("a").len() - LAST.len());
        part("a") + &content + LAST
    };
    for target in ["/a/echo", "/a/careless", "/a/detached", "/a/upload"] {
        let mut client = site.connect();
        client.ask(chunked(target, &body(1000))).ok();
        let refused = client.ask(chunked(target, &body(1001)));
        assert_bare(&refused, 413);
        assert_eq!(refused.field("connection"), Some("close"));
        client.expect_close();
    }

    // A small body that is refused is skipped, and the next request is not blamed for it.
    let mut client = site.connect();
    assert_bare(&client.ask(post("/a/echo", body(1001))), 413);
    assert_eq!(client.ask(get("/a")).ok(), "GET /a");
    site.stop();
    let log = site.service_log();
    assert_eq!(log.lines_with("is 1000 bytes").len(), 5);
    assert_eq!(log.lines_with("ERROR"), [""; 0]);
}

fn raising_it_is_enough_and_a_route_can_still_be_stricter(delivery: Delivery) {
    let site = delivery.start(&config(""));
    let large = "x".repeat(DEFAULT + 1);
    assert_bare(&site.post("/a/echo", &large), 413);
    site.reload(&config("body_limit = \"3MiB\""));
    assert!(site.post("/a/echo", &large).ok() == large);
    site.post("/a/small", &large[..10]).ok();
    assert_eq!(site.post("/a/small", &large[..11]).status, 413);
}
