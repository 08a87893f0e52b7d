//! A service that is compromised, or merely wrong.

use casemate_wire::relay::{MAX_FIELDS, WINDOW};

use super::*;

#[tokio::test(flavor = "local")]
async fn a_frame_that_breaks_the_protocol_ends_the_channel() {
    let window = "x".repeat(WINDOW);
    let with_status = |status| vec![respond(status, "", None, piece("", true))];
    for (frames, words) in [
        (vec![ok(""), Up::Abort], "unknown stream"),
        (vec![ok(&format!("{window}x"))], "more than it had credit"),
        (
            vec![opening(&window), Up::Data(piece("x", true))],
            "more than it had credit",
        ),
        (vec![Up::Credit(6)], "credit for more than it was sent"),
        (
            vec![Up::Credit(5), Up::Credit(1)],
            "credit for more than it was sent",
        ),
        (vec![Up::Pass], "verdict"),
        (vec![Up::Close], "verdict"),
        (vec![opening(""), ok("")], "twice"),
        (vec![Up::Data(piece("x", true))], "before its head"),
        (with_status(0), "status"),
        (with_status(100), "status"),
        (with_status(199), "status"),
        (with_status(1000), "status"),
    ] {
        let (_reception, mut process, stream, _client) = begin(POST).await;
        process.say(stream, frames).await;
        let violation = process.violation().await;
        assert!(violation.contains(words), "{violation}, not {words}");
    }
}

#[tokio::test(flavor = "local")]
async fn a_process_cannot_answer_anothers_request() {
    let (reception, mut honest, stream, mut client) = begin(GET).await;
    let mut liar = Process::link(&reception, "a", 2);
    liar.say(stream, [ok("forged")]).await;
    assert!(liar.violation().await.contains("unknown stream"));
    honest.say(stream, [ok("true")]).await;
    assert!(client.read().await.ends_with("\r\n\r\ntrue"));
}

#[tokio::test(flavor = "local")]
async fn a_flawed_head_is_a_502_and_the_process_goes_on() {
    let with_fields = |fields: &str| respond(200, fields, None, piece("", true));
    for frame in [
        with_fields("a: b\r\n\r\nHTTP/1.1 200 OK\r\n"),
        with_fields("a: b\nc: d\r\n"),
        with_fields("Content-Length: 0\r\n"),
        with_fields(&format!("a: {}\r\n", "b".repeat(MAX_FIELDS))),
        respond(101, "upgrade: websocket\r\n", None, piece("", true)),
        respond(200, "", Some(2), piece("long", true)),
        respond(200, "", Some(9), piece("short", true)),
        Up::Abort,
    ] {
        let (reception, mut process, stream, client) = begin(GET).await;
        process.say(stream, [frame]).await;
        assert_eq!(client.status().await, "502");
        let client = Client::ask(&reception, GET);
        let (stream, _) = process.request().await;
        process.say(stream, [ok("")]).await;
        assert_eq!(client.status().await, "200");
    }
}

#[tokio::test(flavor = "local")]
async fn a_body_that_differs_from_its_length_never_looks_whole() {
    for (first, rest) in [("ab", "c"), ("ab", "cde"), ("abcd", "e")] {
        let (_reception, mut process, stream, mut client) = begin(&GET.repeat(2)).await;
        process
            .say(stream, [respond(200, "", Some(4), piece(first, false))])
            .await;
        let start = client.read().await;
        process.say(stream, [Up::Data(piece(rest, true))]).await;
        let text = start + &client.read_to_close().await;
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        assert!(
            head.contains("content-length: 4") && body.len() < 4,
            "{text}"
        );
    }
}

#[tokio::test(flavor = "local")]
async fn a_service_has_no_say_in_framing() {
    let fields = "content-length: 0\r\ntransfer-encoding: chunked\r\ndate: then\r\n";
    let head = GET.replace("GET", "HEAD");
    for (request, status, expected) in [
        (
            GET,
            200,
            "200 OK\r\ndate: then\r\ncontent-length: 4\r\n\r\nbody",
        ),
        (
            &head,
            200,
            "200 OK\r\ndate: then\r\ncontent-length: 4\r\n\r\n",
        ),
        (GET, 204, "204 No Content\r\ndate: then\r\n\r\n"),
        (GET, 304, "304 Not Modified\r\ndate: then\r\n\r\n"),
    ] {
        let (_reception, mut process, stream, mut client) = begin(request).await;
        process
            .say(
                stream,
                [respond(status, fields, Some(4), piece("body", true))],
            )
            .await;
        assert_eq!(client.read().await, format!("HTTP/1.1 {expected}"));
    }
}

#[tokio::test(flavor = "local")]
async fn a_response_that_is_dropped_part_way_is_cancelled() {
    let (_reception, mut process, stream, client) = begin(GET).await;
    process
        .say(stream, [respond(101, "", None, piece("", false))])
        .await;
    assert_eq!(client.status().await, "502");
    assert!(matches!(process.frame().await, (_, Down::Cancel)));
}

#[tokio::test(flavor = "local")]
async fn a_request_that_was_answered_unread_is_not_answered_again() {
    let reception = Reception::new(settings(&[]));
    let mut stuck = Process::link(&reception, "a", 1);
    let large = GET.replace("a.test", &format!("a\r\nx: {}", "y".repeat(60_000)));
    let mut clients: Vec<_> = (0..5).map(|_| Client::ask(&reception, &large)).collect();
    settle().await;
    // They are in one write, and the kernel has no room for the last.
    let start = respond(200, "", Some(9), piece("x", false));
    stuck.say(Stream(4), [start]).await;
    let mut client = clients.pop().unwrap();
    assert!(client.read().await.ends_with("\r\n\r\nx"));
    stuck.writer.hang_up();
    let _next = Process::link(&reception, "a", 2);
    assert_eq!(client.read_to_close().await, "");
}
