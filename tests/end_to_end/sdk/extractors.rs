//! axum's and axum-extra's own parts. `http::streams` has events, WebSockets and compression.

use std::fs;

use super::{LAST, MULTIPART, UPLOADS, assert_bare, config, part, post_with};
use crate::harness::{Delivery, Process, Site, assert_has, get, request, tests};

tests! {
    a_huge_body_goes_up_and_comes_down_in_flat_memory on EachDelivery,
    forms_json_and_cookies_work,
    a_rejection_under_a_question_mark_keeps_its_status on EachDelivery,
    a_form_with_an_endless_preamble_or_header_gets_400 on EachDelivery,
    each_part_of_an_upload_reaches_the_granted_directory on EachDelivery,
}

const JSON: &str = "Content-Type: application/json";
const STORED: &str = "state/directory.uploads/files";

fn forms_json_and_cookies_work() {
    let site = Site::start(&config(""));
    let mut client = site.connect();
    let order = r#"{"item":"thé & 中","count":2}"#;
    let form = "Content-Type: application/x-www-form-urlencoded";
    let fields = "item=th%C3%A9+%26+%E4%B8%AD&count=2";
    assert_eq!(client.ask(post_with("/a/form", form, fields)).ok(), order);
    assert_eq!(client.ask(post_with("/a/json", JSON, order)).ok(), order);

    let first = client.ask(get("/a/visits"));
    assert_eq!(first.field("set-cookie"), Some("visits=I"));
    let second = client.ask(request("GET", "/a/visits", &["Cookie: x=y; visits=I"]));
    assert_eq!(second.field("set-cookie"), Some("visits=II"));
}

fn a_rejection_under_a_question_mark_keeps_its_status(delivery: Delivery) {
    let mut site = delivery.start(&config(UPLOADS));
    let unfinished = part("a") + "text";
    for (target, field, body, status, words) in [
        ("/a/json", JSON, "{", 400, "Failed to parse"),
        ("/a/json", JSON, "{}", 422, "missing field `item`"),
        ("/a/json", MULTIPART, "{}", 415, "application/json"),
        ("/a/upload", MULTIPART, &unfinished, 400, "incomplete"),
    ] {
        let response = site.ask(post_with(target, field, body));
        assert_eq!(response.status, status, "{body}");
        assert_has(&response.text(), words);
    }

    // Nor is a client that gives up an error of the service's.
    let mut client = site.connect();
    let whole = post_with("/a/upload", MULTIPART, unfinished + LAST);
    client.send(&whole[..whole.len() - LAST.len()]);
    client.finish_sending();
    assert_eq!(client.response().status, 400);
    site.stop();
    assert_eq!(site.service_log().lines_with("ERROR"), [""; 0]);
}

fn a_form_with_an_endless_preamble_or_header_gets_400(delivery: Delivery) {
    let site = delivery.start(&config(&format!("body_limit = \"1GB\"\n{UPLOADS}")));
    for start in [String::new(), part("a") + "text\r\n--edge\r\nName: "] {
        let mut client = site.connect();
        let fields = [MULTIPART, "Content-Length: 1000000000"];
        client.send(request("POST", "/a/upload", &fields));
        assert_bare(&client.ask(start + &"x".repeat(65 * 1024)), 400);
    }
    site.service_log().wait_for("passed 65536 bytes");
}

fn each_part_of_an_upload_reaches_the_granted_directory(delivery: Delivery) {
    let site = delivery.start(&config(UPLOADS));
    let long: String = (0..50_000).map(|line| format!("--edg{line}\r\n")).collect();
    let body = format!("{}{long}\r\n{}中{LAST}", part("one"), part("two"));
    let mut client = site.connect();
    client.ask(post_with("/a/upload", MULTIPART, body)).ok();
    let stored = |name| fs::read_to_string(site.path(STORED).join(name)).unwrap();
    assert!(stored("one") == long);
    assert_eq!(stored("two"), "中");
    assert!(client.ask(get("/a/download/one")).ok() == long);
}

fn a_huge_body_goes_up_and_comes_down_in_flat_memory(delivery: Delivery) {
    const PIECE: usize = 1_000_000;
    const GROWTH_KIB: u64 = 16 * 1024;
    let site = delivery.start(&config(&format!("body_limit = \"2GB\"\n{UPLOADS}")));
    let processes = ["service.a", "dispatcher.default"].map(|name| site.member(name));
    let peak = |process: &Process| process.status("VmHWM")[0].parse::<u64>().unwrap();
    let (mut client, piece) = (site.connect(), vec![b'x'; PIECE]);
    let mut round_trip = |pieces: usize| {
        let length = part("big").len() + pieces * PIECE + LAST.len();
        let length = format!("Content-Length: {length}");
        client.send(request("POST", "/a/upload", &[MULTIPART, &length]));
        client.send(part("big"));
        (0..pieces).for_each(|_| client.send(&piece));
        client.ask(LAST).ok();

        client.send(get("/a/download/big"));
        assert_eq!(client.head().status, 200);
        let chunks = std::iter::from_fn(|| client.chunk());
        let checked = chunks.inspect(|chunk| assert!(piece.starts_with(chunk)));
        let received: usize = checked.map(|chunk| chunk.len()).sum();
        assert_eq!(received, pieces * PIECE);
        fs::remove_file(site.path(STORED).join("big")).unwrap();
        processes.each_ref().map(peak)
    };
    // Relay copies each byte, which is slow in a build for tests.
    let pieces = if delivery == Delivery::Relay {
        100
    } else {
        1000
    };
    // The first brings in the code, which counts as memory too.
    let (before, after) = (round_trip(1), round_trip(pieces));
    for (before, after) in before.into_iter().zip(after) {
        assert!(after < before + GROWTH_KIB, "{before} to {after} KiB");
    }
}
