//! Requests whose length is in doubt. None may become two.

use crate::harness::{Delivery, PLAIN, Site, get, post, request, tests};

tests! {
    an_unclear_length_is_refused_and_hides_no_request on EachDelivery,
    a_clear_length_is_served_however_it_is_written on EachDelivery,
    odd_chunks_hide_no_request on EachDelivery,
    a_body_that_ends_early_is_not_taken_for_whole on EachDelivery,
}

const CHUNKED: &str = "Transfer-Encoding: chunked";

/// The one answer is a 400, whether the bytes come first on their connection or after a request.
#[track_caller]
fn check_refusal(site: &Site, bytes: &[u8]) {
    let shown = String::from_utf8_lossy(bytes);
    for earlier in [Vec::new(), get("/a")] {
        let mut client = site.connect();
        client.send([&earlier, bytes, &get("/b/smuggled")].concat());
        if !earlier.is_empty() {
            client.response().ok();
        }
        assert_eq!(client.response().status, 400, "{shown:.200}");
        client.expect_close();
    }
}

#[track_caller]
fn check_nothing_was_smuggled(mut site: Site) {
    site.stop();
    let log = site.access_log().text();
    assert!(!log.contains("smuggled"), "{log}");
}

fn an_unclear_length_is_refused_and_hides_no_request(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    let cases: &[&[&str]] = &[
        &["Content-Length: 5", "Content-Length: 0"],
        &["Content-Length: 0", "content-length: 5"],
        &["Content-Length: 5, 5"],
        &["Content-Length: 5 5"],
        &["Content-Length:"],
        &["Content-Length: -5"],
        &["Content-Length: 0x5"],
        &["Content-Length: 5.0"],
        &["Content-Length: ５"],
        &["Content-Length: 18446744073709551621"],
        &["Content-Length : 5"],
        &["Content-Length:", " 5"],
        &["X: y\rContent-Length: 5"],
        &["Content-Length: 5", CHUNKED],
        &[CHUNKED, "Content-Length: 0"],
        &[CHUNKED, CHUNKED],
        &[CHUNKED, "Transfer-Encoding: identity"],
        &["Transfer-Encoding: chunked, identity"],
        &["Transfer-Encoding: gzip, chunked"],
        &["Transfer-Encoding: chunked;x=y"],
        &["Transfer-Encoding: xchunked"],
        &["Transfer-Encoding: \x0bchunked"],
        &["Transfer-Encoding:"],
        &["Transfer-Encoding\t: chunked"],
        &[" Transfer-Encoding: chunked"],
    ];
    for fields in cases {
        let head = request("POST", "/a/echo", fields);
        check_refusal(&site, &[&head[..], b"0\r\n\r\n"].concat());
    }
    let old = format!("POST /a/echo HTTP/1.0\r\nConnection: keep-alive\r\n{CHUNKED}\r\n\r\n");
    check_refusal(&site, (old + "0\r\n\r\n").as_bytes());
    check_nothing_was_smuggled(site);
}

fn a_clear_length_is_served_however_it_is_written(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    let hidden = String::from_utf8(get("/b/smuggled")).unwrap();
    let (size, length) = (hidden.len(), format!("Content-Length: {}", hidden.len()));
    let chunks = format!("00{size:X} \r\n{hidden}\r\n00\r\n\r\n");
    let mut client = site.connect();
    for (method, fields, body) in [
        ("POST", &[&*length, &length][..], &hidden),
        ("POST", &[&format!("CONTENT-LENGTH:\t00{size} ")], &hidden),
        ("POST", &[&length, "Connection: content-length"], &hidden),
        (
            "POST",
            &[&length, "Connection: upgrade", "Upgrade: h2c"],
            &hidden,
        ),
        ("GET", &[&length], &hidden),
        ("POST", &["transfer-encoding:  CHUNKED"], &chunks),
    ] {
        let head = request(method, "/a/echo", fields);
        client.send([&head, body.as_bytes(), &get("/b")].concat());
        assert_eq!(client.response().ok(), hidden, "{fields:?}");
        assert_eq!(client.response().ok(), "GET /b");
    }
    drop(client);
    check_nothing_was_smuggled(site);
}

fn odd_chunks_hide_no_request(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    let endless = format!("1;{}\r\nx\r\n0\r\n\r\n", "e".repeat(70_000));
    for chunks in [
        "0x0\r\n\r\n",
        "+0\r\n\r\n",
        " 0\r\n\r\n",
        "0\n\n",
        "0\r\n\n",
        "0;x\n\r\n",
        "0\r\nx: y\n\r\n",
        "1\r\nx0\r\n\r\n",
        "1\r\nx\n0\r\n\r\n",
        &endless,
    ] {
        let head = request("POST", "/a/echo", &[CHUNKED]);
        check_refusal(&site, &[&head, chunks.as_bytes()].concat());

        // Nor while it is being skipped.
        let mut client = site.connect();
        client.ask(request("POST", "/a/ignored", &[CHUNKED])).ok();
        client.send([chunks.as_bytes(), &get("/b/smuggled")].concat());
        client.expect_close();
    }
    check_nothing_was_smuggled(site);
}

fn a_body_that_ends_early_is_not_taken_for_whole(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    let plain = post("/a/echo", "hello");
    let chunked = [&request("POST", "/a/echo", &[CHUNKED])[..], b"2\r\nhi\r\n"].concat();
    for bytes in [&plain[..plain.len() - 1], &chunked] {
        let mut client = site.connect();
        client.send(bytes);
        client.finish_sending();
        assert_eq!(client.response().status, 400);
        client.expect_close();
    }
}
