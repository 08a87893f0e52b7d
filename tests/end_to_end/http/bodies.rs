//! Bodies of requests and responses, and where the next request begins.

use std::io::Write;
use std::thread;

use crate::harness::{Delivery, PLAIN, Process, get, pause, post, request, tests};

tests! {
    a_held_back_body_is_asked_for_or_refused on EachDelivery,
    a_chunked_upload_is_decoded_and_the_next_request_is_served on EachDelivery,
    a_bad_chunk_gets_400_and_nothing_after_it_is_served on EachDelivery,
    a_body_that_its_handler_ignores_is_not_taken_for_a_request on EachDelivery,
    a_refused_requests_body_is_not_taken_for_a_request on EachDelivery,
    an_answer_to_head_has_no_body on EachDelivery,
    a_204_or_304_has_no_body on EachDelivery,
    both_bodies_stream_at_once on EachDelivery,
    a_large_body_that_is_ignored_ends_the_connection_after_the_response on EachDelivery,
    a_client_that_has_finished_sending_gets_the_whole_response on EachDelivery,
    a_late_byte_does_not_cut_the_last_response_short on EachDelivery,
    a_slow_reader_gets_all_of_a_large_response_and_delays_nobody on EachDelivery,
}

const CHUNKED: &str = "Transfer-Encoding: chunked";

/// A response of 16 MiB, which is more than the sockets' buffers hold.
const LARGE: &str = "/a/count/4194304";

fn large_body() -> Vec<u8> {
    (0..4_194_304).flat_map(u32::to_be_bytes).collect()
}

fn a_held_back_body_is_asked_for_or_refused(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    let mut client = site.connect();
    for target in ["/a/echo", "/a/echo", "/b/echo"] {
        client.begin_post(target, 5);
        assert_eq!(client.ask("hello").ok(), "hello");
    }

    // Nobody can tell whether the body will still come, so the connection ends.
    let fields = ["Expect: 100-continue", "Content-Length: 5"];
    for (target, status) in [("/a/ignored", 200), ("/nowhere", 404)] {
        let mut client = site.connect();
        assert_eq!(client.ask(request("POST", target, &fields)).status, status);
        client.expect_close();
    }
}

fn a_chunked_upload_is_decoded_and_the_next_request_is_served(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    let long = "x".repeat(0x1a000);
    let body = format!("5;name=value\r\n0\r\n\r\n\r\n1A000\r\n{long}\r\n0\r\nTrailer: yes\r\n\r\n");
    let upload = [&request("POST", "/a/echo", &[CHUNKED]), body.as_bytes()].concat();
    let mut client = site.connect();
    for next in ["/a", "/b"] {
        let response = client.ask([upload.clone(), get(next)].concat());
        assert!(response.ok() == format!("0\r\n\r\n{long}"));
        assert_eq!(client.response().ok(), format!("GET {next}"));
    }
}

fn a_bad_chunk_gets_400_and_nothing_after_it_is_served(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    let head = request("POST", "/a/echo", &[CHUNKED]);
    for chunks in [
        "zz\r\nhi\r\n",
        "-2\r\nhi\r\n",
        "2\r\nhello\r\n",
        "2\nhi\n",
        "10000000000000002\r\nhi\r\n",
    ] {
        let mut client = site.connect();
        client.send([&head, chunks.as_bytes(), b"0\r\n\r\n", &get("/b")].concat());
        assert_eq!(client.response().status, 400, "{chunks:?}");
        client.expect_close();
    }
}

fn a_body_that_its_handler_ignores_is_not_taken_for_a_request(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    let mut client = site.connect();
    for copies in [1, 10_000] {
        for next in ["/a", "/b"] {
            let ignored = post("/a/ignored", get("/b/smuggled").repeat(copies));
            client.send([ignored, get(next)].concat());
            assert_eq!(client.response().ok(), "POST /a/ignored");
            assert_eq!(client.response().ok(), format!("GET {next}"));
        }
    }

    // The body comes only after the response.
    let body = get("/b/smuggled");
    let length = format!("Content-Length: {}", body.len());
    client.ask(request("POST", "/a/ignored", &[&length])).ok();
    assert_eq!(client.ask([body, get("/b")].concat()).ok(), "GET /b");
}

fn a_refused_requests_body_is_not_taken_for_a_request(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    let mut client = site.connect();
    client.send([post("/nowhere", get("/b/smuggled")), get("/a")].concat());
    assert_eq!(client.response().status, 404);
    assert_eq!(client.response().ok(), "GET /a");

    // The dispatcher waits for no large body, but its answer must not be lost to a reset.
    client.send(post("/nowhere", get("/b/smuggled").repeat(20_000)));
    assert_eq!(client.response().status, 404);
    client.expect_close();
}

fn an_answer_to_head_has_no_body(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    let mut client = site.connect();
    for (target, status) in [("/nowhere", 404), ("/a/count/10", 200)] {
        client.send([request("HEAD", target, &[]), get(target)].concat());
        let (head, whole) = (client.head(), client.response());
        assert_eq!((head.status, whole.status), (status, status));
        assert_eq!(head.field("content-length"), whole.field("content-length"));
        assert!(!whole.body.is_empty());
    }
}

fn a_204_or_304_has_no_body(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    let mut client = site.connect();
    for status in [204, 304] {
        client.send([get(&format!("/a/with-status/{status}")), get("/b")].concat());
        let head = client.head();
        assert_eq!(head.status, status);
        assert_eq!(head.field("transfer-encoding"), None);
        assert!(head.field("date").is_some());
        assert_eq!(client.response().ok(), "GET /b");
    }
}

fn both_bodies_stream_at_once(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    let mut client = site.connect();
    client.send(request("POST", "/a/mirror", &[CHUNKED]));
    assert_eq!(client.head().status, 200);
    for text in ["one", "two"] {
        client.send(format!("3\r\n{text}\r\n"));
        assert_eq!(client.chunk(), Some(text.into()));
    }
    client.send("0\r\n\r\n");
    assert_eq!(client.chunk(), None);

    let mut body = large_body();
    body.truncate(2_000_000);
    let (mut socket, upload) = (
        client.socket().try_clone().unwrap(),
        post("/a/mirror", &body),
    );
    thread::scope(|scope| {
        scope.spawn(|| socket.write_all(&upload).unwrap());
        assert!(client.response().body == body);
    });
    assert_eq!(client.ask(get("/b")).ok(), "GET /b");
}

fn a_large_body_that_is_ignored_ends_the_connection_after_the_response(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    let mut client = site.connect();
    let response = client.ask(post("/a/ignored", get("/b/smuggled").repeat(40_000)));
    assert_eq!(response.ok(), "POST /a/ignored");
    assert_eq!(response.field("connection"), Some("close"));
    client.expect_close();
}

fn a_client_that_has_finished_sending_gets_the_whole_response(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    let mut client = site.connect();
    client.send([get(LARGE), get("/nowhere"), post("/b/echo", "last")].concat());
    client.finish_sending();
    assert!(client.response().body == large_body());
    assert_eq!(client.response().status, 404);
    assert_eq!(client.response().ok(), "last");
    client.expect_close();
}

/// The response is small enough for the service to be done with it, and too large to have arrived.
fn a_late_byte_does_not_cut_the_last_response_short(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    let mut client = site.connect();
    client.send(request("GET", "/a/count/200000", &["Connection: close"]));
    assert_eq!(client.head().status, 200);
    site.members().values().for_each(Process::wait_until_idle);
    client.send("\r\n");
    assert!(large_body().starts_with(&client.bytes(4 * 200_000)));
    client.expect_close();
}

fn a_slow_reader_gets_all_of_a_large_response_and_delays_nobody(delivery: Delivery) {
    let site = delivery.start(PLAIN);
    let mut client = site.connect();
    client.send([get(LARGE), get("/b")].concat());
    assert_eq!(client.head().status, 200);
    for part in large_body().chunks(4 * 1024 * 1024) {
        // Longer than a service keeps an idle connection.
        pause(200);
        assert_eq!(site.get("/a").ok(), "GET /a");
        assert!(client.bytes(part.len()) == part);
    }
    assert_eq!(client.response().ok(), "GET /b");
}
