//! Who cannot reach an internal route.

use casemate_wire::VERSION;

use super::{SITE, with};
use crate::harness::{Delivery, Site, assert_has, get, request, tests, wait_until};

tests! {
    no_spelling_of_an_internal_route_is_reached_from_outside on EachDelivery,
    a_reload_hides_a_route_even_from_an_open_connection,
    the_switchboard_holds_a_caller_to_its_list_and_to_the_protocol,
}

/// A caller's channels are to the launcher, the logger, the monitor, the switchboard and the dispatcher.
const CHANNELS: usize = 5;
const TO_SWITCHBOARD: usize = 3;

fn no_spelling_of_an_internal_route_is_reached_from_outside(delivery: Delivery) {
    let config = SITE.replace("[\"/in\"]", "[\"/in\", \"POST /p/send\", \"GET /p/Key\"]");
    let site = delivery.start(&with(&config, "m", "routes = [\"/\"]"));
    // On one connection, which a lease would leave with the service.
    let mut client = site.connect();
    let mut status = |method: &str, target: &str| {
        let requests = [get("/p/caller"), request(method, target, &[])].concat();
        assert_eq!(client.ask(requests).ok(), "nobody");
        client.response().status
    };
    for target in [
        "/in",
        "/in/caller",
        "/IN/caller",
        "/%69n/caller",
        "//in/caller",
        "/in%2Fcaller",
        "/in;x/caller",
        "/in\\caller",
        "http://m/in/caller",
        "/p/key",
    ] {
        assert_eq!(status("GET", target), 404, "{target}");
    }
    assert_eq!(status("GET", "/p/../in/caller"), 400);
    assert_eq!(
        (status("POST", "/p/send"), status("post", "/p/send")),
        (404, 404)
    );
    assert_eq!(
        (status("GET", "/p/send"), status("GET", "/inn")),
        (200, 200)
    );

    site.post("/a/call/m/p/send", "").ok();
    for public in ["p/send", "p/caller", "in/%252e%252e/p/caller"] {
        assert_eq!(
            site.get(&format!("/a/call/m/{public}")).status,
            500,
            "{public}"
        );
    }
}

fn a_reload_hides_a_route_even_from_an_open_connection() {
    let public = "[service.m]\nbinary = \"bin/test-service\"\nroutes = [\"/\"]\n";
    let site = Site::start(public);
    let mut client = site.connect();
    assert_eq!(client.ask(get("/in/caller")).ok(), "nobody");
    let hidden = with(public, "m", "internal_routes = [\"/in\"]");
    assert_has(&site.reload(&hidden), "replaced service.m");
    assert_eq!(client.ask(get("/in/caller")).status, 404);
    assert_has(&site.reload(public), "replaced service.m");
    assert_eq!(site.get("/in/caller").ok(), "nobody");
}

fn the_switchboard_holds_a_caller_to_its_list_and_to_the_protocol() {
    let others = r#"
        [service.n]
        binary = "bin/test-service"
        internal_routes = ["/in"]

        [service.raw]
        binary = "bin/test-service"
        routes = ["/raw"]
        calls = ["n"]

        [service.x]
        binary = "bin/test-intruder"
        routes = ["/x"]
        calls = ["n"]
    "#;
    let site = Site::start(&format!("{SITE}{others}"));
    let switchboard = site.member("switchboard");
    let write = |bytes: &[u8]| {
        let mut client = site.connect();
        client.send(crate::harness::post(
            &format!("/raw/raw/{TO_SWITCHBOARD}"),
            bytes,
        ));
        client
    };
    assert_eq!(site.get("/raw/channels").ok(), CHANNELS.to_string());
    let opening = [
        &b"csmt"[..],
        &VERSION.to_le_bytes(),
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        &frame(SETTINGS, 0, 0, b""),
        &call(1, "n"),
        &call(3, "m"),
        &call(5, "N"),
    ];
    write(&opening.concat()).response().ok();
    let log = site.access_log();
    log.wait_for(" caller=raw service=n ");
    for line in log.wait_for_lines(2, " caller=raw service=- ") {
        assert!(line.contains("\"GET /in/caller HTTP/2.0\" 403 "), "{line}");
    }

    // A client's streams have odd numbers.
    let (raw, _client) = (site.member("service.raw"), write(&call(8, "n")));
    let log = site.service_log();
    log.wait_for("service.raw was killed because it broke the protocol with switchboard");

    // A caller that has run out of numbers gets a new process, and so a new channel.
    let raw = site.successor("service.raw", &raw);
    wait_until("its channels", || {
        site.get("/raw/channels").text() == CHANNELS.to_string()
    });
    let _client = write(&[&opening[..4].concat(), &call((1 << 31) - 1, "n")[..]].concat());
    log.wait_for("it has made all the calls that one channel can carry");
    site.successor("service.raw", &raw);
    assert_eq!(site.wait_for_ok("/raw/call/n/in/caller"), "raw");

    for (how, why) in [
        ("garbage", "it did not open with Casemate's greeting"),
        ("descriptors", "it sent a descriptor"),
    ] {
        wait_until("the intruder to have its channels", || {
            site.post("/x/socket.channels", "").text() == CHANNELS.to_string()
        });
        let (intruder, mut client) = (site.member("service.x"), site.connect());
        client.send(crate::harness::post(
            "/x/socket.abuse",
            format!("{how}\n{TO_SWITCHBOARD}"),
        ));
        log.wait_for(&format!(
            "switchboard dropped the channel to service.x: the peer broke the protocol: {why}"
        ));
        site.successor("service.x", &intruder);
    }
    let held = switchboard.descriptors();
    assert!(!held.iter().any(|file| file.ends_with("flooded")));
    assert_eq!(site.get("/a/call/m/in/caller").ok(), "a");
    assert!(!switchboard.has_exited());
}

const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;
/// The stream and its head both end.
const WHOLE: u8 = 5;

fn call(stream: u32, callee: &str) -> Vec<u8> {
    // HPACK's static table has `GET` and `http`, and the names `:path` and `:authority`.
    let literal = |name: u8, text: &str| [&[name, text.len() as u8], text.as_bytes()].concat();
    let fields = [
        vec![0x82, 0x86],
        literal(4, "/in/caller"),
        literal(1, callee),
    ];
    frame(HEADERS, WHOLE, stream, &fields.concat())
}

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = &(payload.len() as u32).to_be_bytes()[1..];
    [length, &[kind, flags], &stream.to_be_bytes(), payload].concat()
}
