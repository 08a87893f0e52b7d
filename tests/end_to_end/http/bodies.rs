//! Bodies of requests and responses, and where the next request begins.

use crate::harness::{PLAIN, Process, Site, get, pause, post, request, tests};

tests! {
    a_held_back_body_is_asked_for_or_refused,
    a_chunked_upload_is_decoded_and_the_next_request_is_served,
    a_bad_chunk_gets_400_and_nothing_after_it_is_served,
    a_body_that_its_handler_ignores_is_not_taken_for_a_request,
    a_refused_requests_body_is_not_taken_for_a_request,
    an_answer_to_head_has_no_body,
    a_client_that_has_finished_sending_gets_the_whole_response,
    a_late_byte_does_not_cut_the_last_response_short,
    a_slow_reader_gets_all_of_a_large_response_and_delays_nobody,
}

const CHUNKED: &str = "Transfer-Encoding: chunked";

/// A response of 16 MiB, which is more than the sockets' buffers hold.
const LARGE: &str = "/a/count/4194304";

fn large_body() -> Vec<u8> {
    (0..4_194_304).flat_map(u32::to_be_bytes).collect()
}

fn a_held_back_body_is_asked_for_or_refused() {
    let site = Site::start(PLAIN);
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

fn a_chunked_upload_is_decoded_and_the_next_request_is_served() {
    let site = Site::start(PLAIN);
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

fn a_bad_chunk_gets_400_and_nothing_after_it_is_served() {
    let site = Site::start(PLAIN);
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

fn a_body_that_its_handler_ignores_is_not_taken_for_a_request() {
    let site = Site::start(PLAIN);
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

fn a_refused_requests_body_is_not_taken_for_a_request() {
    let site = Site::start(PLAIN);
    let mut client = site.connect();
    client.send([post("/nowhere", get("/b/smuggled")), get("/a")].concat());
    assert_eq!(client.response().status, 404);
    assert_eq!(client.response().ok(), "GET /a");

    // The dispatcher waits for no large body, but its answer must not be lost to a reset.
    client.send(post("/nowhere", get("/b/smuggled").repeat(20_000)));
    assert_eq!(client.response().status, 404);
    client.expect_close();
}

fn an_answer_to_head_has_no_body() {
    let site = Site::start(PLAIN);
    let mut client = site.connect();
    for (target, status) in [("/nowhere", 404), ("/a/count/10", 200)] {
        client.send([request("HEAD", target, &[]), get(target)].concat());
        let (head, whole) = (client.head(), client.response());
        assert_eq!((head.status, whole.status), (status, status));
        assert_eq!(head.field("content-length"), whole.field("content-length"));
        assert!(!whole.body.is_empty());
    }
}

fn a_client_that_has_finished_sending_gets_the_whole_response() {
    let site = Site::start(PLAIN);
    let mut client = site.connect();
    client.send([get(LARGE), get("/nowhere"), post("/b/echo", "last")].concat());
    client.finish_sending();
    assert!(client.response().body == large_body());
    assert_eq!(client.response().status, 404);
    assert_eq!(client.response().ok(), "last");
    client.expect_close();
}

/// The response is small enough for the service to be done with it, and too large to have arrived.
fn a_late_byte_does_not_cut_the_last_response_short() {
    let site = Site::start(PLAIN);
    let mut client = site.connect();
    client.send(request("GET", "/a/count/200000", &["Connection: close"]));
    assert_eq!(client.head().status, 200);
    site.members().values().for_each(Process::wait_until_idle);
    client.send("\r\n");
    assert!(large_body().starts_with(&client.bytes(4 * 200_000)));
    client.expect_close();
}

fn a_slow_reader_gets_all_of_a_large_response_and_delays_nobody() {
    let site = Site::start(PLAIN);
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
