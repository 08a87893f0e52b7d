//! HTTP/1 as the service speaks it, beside a service that has hyper.

use super::{config, large_text, start, start_by};
use crate::harness::{Delivery, PLAIN, assert_has, get, pause, post, request, tests, wait_until};

tests! {
    one_connection_goes_between_files_and_a_service on EachDelivery,
    a_request_split_at_any_byte_gets_the_same_response,
    head_has_the_fields_of_get_and_no_body on EachDelivery,
    a_body_is_never_taken_for_a_request on EachDelivery,
    a_body_that_is_still_coming_ends_the_connection_in_good_order,
    a_client_that_stops_sending_gets_every_response on EachDelivery,
    a_connection_lasts_as_long_as_the_client_says on EachDelivery,
    each_request_is_logged_once on EachDelivery,
}

fn one_connection_goes_between_files_and_a_service(delivery: Delivery) {
    let site = start_by(delivery, &config(PLAIN));
    let large = large_text();
    site.write("public/large.txt", &large);
    let exchanges = [
        (get("/static/a.txt"), "hello"),
        (post("/a/echo", "echo"), "echo"),
        (get("/static/large.txt"), &large),
        (get("/static/a.txt"), "hello"),
        (get("/static/none"), "404 Not Found\n"),
        (get("/b"), "GET /b"),
        (get("/static/a.txt"), "hello"),
    ];
    let mut client = site.connect();
    for (request, text) in &exchanges {
        assert!(client.ask(request).text() == *text);
    }
    client.send(exchanges.clone().map(|(request, _)| request).concat());
    for (_, text) in exchanges {
        assert!(client.response().text() == text);
    }

    let (service, socket) = (site.member("service.assets"), client.server_socket());
    wait_until("the hand-back", || !service.holds(&socket));
    assert_eq!(client.ask(get("/static/a.txt")).ok(), "hello");
    assert_eq!(client.ask("GET /static/a.txt\0\r\n\r\n").status, 400);
}

fn a_request_split_at_any_byte_gets_the_same_response() {
    let site = start(&config(""));
    let whole = request("GET", "/static/a.txt", &["Range: bytes=1-"]);
    let mut client = site.connect();
    for at in 1..whole.len() {
        let first = client.ask([&whole, &whole[..at]].concat());
        assert_eq!(first.text(), "ello");
        // Some pauses outlast the loan.
        pause(if at % 20 == 0 { 150 } else { 1 });
        assert_eq!(client.ask(&whole[at..]).text(), "ello");
    }
}

fn head_has_the_fields_of_get_and_no_body(delivery: Delivery) {
    let site = start_by(delivery, &config(""));
    site.write("public/large.txt", &large_text());
    let mut client = site.connect();
    for target in ["/static/a.txt", "/static/large.txt", "/static/none"] {
        client.send(request("HEAD", target, &[]));
        let head = client.head();
        let whole = client.ask(get(target));
        assert_eq!(head.status, whole.status);
        for name in ["content-length", "content-type", "etag", "last-modified"] {
            assert_eq!(head.field(name), whole.field(name));
        }
    }
}

fn a_body_is_never_taken_for_a_request(delivery: Delivery) {
    let site = start_by(delivery, &config(""));
    let inner = String::from_utf8(get("/static/smuggled")).unwrap();
    let length = format!("Content-Length: {}", inner.len());
    let chunks = format!("{:x}\r\n{inner}\r\n0\r\n\r\n", inner.len());
    let mut client = site.connect();
    for (method, field, body, status) in [
        ("POST", &*length, &inner, 405),
        ("GET", &length, &inner, 200),
        ("PUT", "Transfer-Encoding: chunked", &chunks, 405),
    ] {
        let head = request(method, "/static/a.txt", &[field]);
        let response = client.ask([&head, body.as_bytes(), b"\r\n"].concat());
        assert_eq!(response.status, status);
        let allowed = (status == 405).then_some("GET, HEAD");
        assert_eq!(response.field("allow"), allowed);
        assert_eq!(client.ask(get("/static/a.txt")).ok(), "hello");
    }

    let response = client.ask(request("POST", "/static/a.txt", &[&length]));
    client.send(&inner);
    // Only the dispatcher waits for a body in order to skip it.
    if delivery == Delivery::Handoff {
        assert_eq!(response.field("connection"), Some("close"));
        client.expect_close();
    } else {
        assert_eq!(client.ask(get("/static/a.txt")).ok(), "hello");
    }
}

fn a_body_that_is_still_coming_ends_the_connection_in_good_order() {
    let site = start(&config(""));
    let head = |fields| request("POST", "/static/a.txt", fields);
    for request in [
        head(&["Expect: 100-continue", "Content-Length: 5"]),
        [&head(&["Transfer-Encoding: chunked"])[..], b"-1\r\n"].concat(),
        post("/static/a.txt", vec![b'x'; 1 << 20]),
    ] {
        let mut client = site.connect();
        assert_eq!(client.ask(request).status, 405);
        client.expect_close();
    }
}

fn a_client_that_stops_sending_gets_every_response(delivery: Delivery) {
    let site = start_by(delivery, &config(PLAIN));
    let large = large_text();
    site.write("public/large.txt", &large);
    let mut client = site.connect();
    client.send(
        ["/static/large.txt", "/b", "/static/a.txt"]
            .map(get)
            .concat(),
    );
    client.finish_sending();
    for text in [&large, "GET /b", "hello"] {
        assert!(client.response().ok() == text);
    }
    client.expect_close();
}

fn a_connection_lasts_as_long_as_the_client_says(delivery: Delivery) {
    let site = start_by(delivery, &config(""));
    let mut client = site.connect();
    let kept = client.ask("GET /static/a.txt HTTP/1.0\r\nConnection: keep-alive\r\n\r\n");
    assert_eq!(kept.field("connection"), Some("keep-alive"));
    assert_eq!(
        client.ask("GET /static/a.txt HTTP/1.0\r\n\r\n").ok(),
        "hello"
    );
    client.expect_close();

    let large = large_text();
    site.write("public/large.txt", &large);
    let mut client = site.connect();
    client.send(request("GET", "/static/large.txt", &["Connection: close"]));
    assert_eq!(client.head().field("connection"), Some("close"));
    // Unread at the close, it would reset the connection.
    client.send("\r\n");
    assert!(client.bytes(large.len()) == large.as_bytes());
    client.expect_close();
}

fn each_request_is_logged_once(delivery: Delivery) {
    let mut site = start_by(delivery, &config(""));
    let mut client = site.connect();
    let fields = ["Referer: http://site.test/", "User-Agent: tester"];
    client.ask(request("GET", "/static/a.txt?x", &fields));
    client.send(request("HEAD", "/static/a.txt", &[]));
    client.head();
    client.ask(get("/static/none"));
    drop(client);
    site.stop();
    let lines = site.access_log().lines_with("/static/");
    assert_eq!(lines.len(), 3);
    assert_has(
        &lines[0],
        r#""GET /static/a.txt?x HTTP/1.1" 200 5 "http://site.test/" "tester""#,
    );
    assert_has(&lines[1], r#""HEAD /static/a.txt HTTP/1.1" 200 0 "#);
    assert_has(&lines[2], r#""GET /static/none HTTP/1.1" 404 14 "#);
}
