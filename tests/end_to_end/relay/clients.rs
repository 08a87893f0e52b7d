//! The dispatcher stands between a client and its service, at the pace of the slower.

use std::io::{ErrorKind, Write};
use std::time::Duration;

use rustix::net::sockopt::set_socket_linger;

use crate::harness::Delivery::Relay;
use crate::harness::{
    Client, PLAIN, Process, Site, assert_has, get, pause, post, request, tests, wait_until,
};
use crate::http::{TEXT, check_echo, open_websocket};

tests! {
    a_service_never_holds_a_clients_socket,
    a_client_that_does_not_read_costs_little_memory,
    a_handler_that_does_not_read_costs_little_memory,
    work_is_dropped_when_its_client_resets_the_connection,
    a_stalled_client_is_given_up_on,
    a_body_below_the_minimum_rate_gets_408,
    each_request_is_logged_once,
}

/// Far more than buffers need, and far less than a client or handler here would have moved.
const LITTLE_KIB: u64 = 8 * 1024;

fn peak_kib(site: &Site) -> [u64; 2] {
    ["dispatcher.default", "service.a"].map(|name| {
        let process = site.member(name);
        process.wait_until_idle();
        process.status("VmHWM")[0].parse().unwrap()
    })
}

#[track_caller]
fn check_growth(site: &Site, before: [u64; 2]) {
    for (before, after) in before.into_iter().zip(peak_kib(site)) {
        assert!(after < before + LITTLE_KIB, "from {before} to {after} KiB");
    }
}

fn a_service_never_holds_a_clients_socket() {
    let site = Relay.start(PLAIN);
    let mut clients = [(); 3].map(|()| site.connect());
    clients[0].begin_post("/a/echo", 2);
    clients[1].send(get("/a/events"));
    assert_eq!(clients[1].head().status, 200);
    open_websocket(&mut clients[2]);
    check_echo(&mut clients[2], TEXT, b"hello");
    for socket in clients.each_ref().map(Client::server_socket) {
        assert!(site.member("dispatcher.default").holds(&socket));
        assert!(!site.member("service.a").holds(&socket));
    }
}

fn a_client_that_does_not_read_costs_little_memory() {
    let site = Relay.start(PLAIN);
    site.get("/a").ok();
    let before = peak_kib(&site);
    let mut client = site.connect();
    client.send(get("/a/endless"));
    assert_eq!(client.head().status, 200);
    check_growth(&site, before);
    assert_eq!(site.get("/a").ok(), "GET /a");

    // It goes on when the client does, past all that was buffered.
    let mut taken = 0;
    while taken < 2 * LITTLE_KIB as usize * 1024 {
        taken += client.chunk().unwrap().len();
    }
    check_growth(&site, before);
}

fn a_handler_that_does_not_read_costs_little_memory() {
    let site = Relay.start(&PLAIN.replace("[service.b]", "body_limit = \"1GiB\"\n[service.b]"));
    site.get("/a").ok();
    let before = peak_kib(&site);
    let mut client = site.connect();
    client.send(request(
        "POST",
        "/a/linger",
        &["Content-Length: 1000000000"],
    ));
    let (mut socket, dispatcher) = (client.socket(), site.member("dispatcher.default"));
    socket.set_nonblocking(true).unwrap();
    let (mut sent, mut was_blocked) = (0, false);
    loop {
        match socket.write(&[0; 64 * 1024]) {
            Ok(length) => (sent, was_blocked) = (sent + length, false),
            Err(error) if error.kind() != ErrorKind::WouldBlock => panic!("{error}"),
            Err(_) if was_blocked => break,
            Err(_) => {
                dispatcher.wait_until_idle();
                was_blocked = true;
            }
        }
        assert!(sent < 64 * 1024 * 1024, "the upload is not held back");
    }
    check_growth(&site, before);
    assert_eq!(site.post("/a/echo", "hi").ok(), "hi");
}

fn work_is_dropped_when_its_client_resets_the_connection() {
    let site = Relay.start(PLAIN);
    let clients = ["/a/hang", "/a/events", "/a/endless"].map(|target| {
        let mut client = site.connect();
        client.send([get(target), get("/b/pipelined")].concat());
        set_socket_linger(client.socket(), Some(Duration::ZERO)).unwrap();
        client
    });
    wait_until("the handlers", || site.get("/a/streams").ok() == "3");
    drop(clients);
    wait_until("their end", || site.get("/a/streams").ok() == "0");
    site.members().values().for_each(Process::wait_until_idle);
    assert!(site.access_log().lines_with("pipelined").is_empty());
}

/// With the default filters off, so that it is not they that end the connections.
fn a_stalled_client_is_given_up_on() {
    let services = PLAIN.replace("[service.b]", "stall_timeout = \"1s\"\n[service.b]");
    let listener = "[[listener]]\naddress = \"127.0.0.1:0\"\nconditioning = false\n";
    let site = Relay.start(&format!("{services}{listener}"));
    let [mut sender, mut reader, mut listener] = [(); 3].map(|()| site.connect());
    listener.send(get("/a/events"));
    assert_eq!(listener.head().status, 200);
    reader.send(get("/a/endless"));
    sender.begin_post("/a/echo", 5);
    assert_eq!(sender.ask("hel").status, 408);
    sender.expect_close();
    site.access_log().wait_for("/a/endless HTTP/1.1\" 200 ");
    wait_until("its end", || site.get("/a/streams").ok() == "1");

    // A response that has nothing to send is no stall.
    site.post("/a/publish", "news").ok();
    assert_eq!(listener.chunk(), Some("data: news\n\n".into()));
}

fn a_body_below_the_minimum_rate_gets_408() {
    let listener = "[[listener]]\naddress = \"127.0.0.1:0\"\nmin_rate_grace = \"500ms\"\n";
    let site = Relay.start(&format!("{PLAIN}{listener}"));
    let [mut slow, mut ahead] = [(); 2].map(|()| site.connect());
    let most = "x".repeat(30_000);
    let upload = post("/a/echo", format!("{most}y"));
    ahead.send(&upload[..upload.len() - 1]);
    slow.begin_post("/a/echo", 100_000);
    wait_until("an answer", || {
        slow.send("x");
        pause(20);
        !slow.is_silent()
    });
    assert_eq!(slow.response().status, 408);
    assert!(ahead.ask("y").ok() == most + "y");
}

fn each_request_is_logged_once() {
    let mut site = Relay.start(PLAIN);
    let mut client = site.connect();
    let fields = ["Referer: /from", "User-Agent: agent"];
    client.ask(request("GET", "/a/count/50000", &fields)).ok();
    client.send(request("HEAD", "/b", &[]));
    client.head();
    let head = request("POST", "/a/echo", &["Transfer-Encoding: chunked"]);
    client.ask([&head[..], b"zz"].concat());
    drop(client);
    site.stop();

    let lines = site.access_log().lines_with("");
    assert_eq!(lines.len(), 3, "{lines:?}");
    assert_has(
        &lines[0],
        "\"GET /a/count/50000 HTTP/1.1\" 200 200000 \"/from\" \"agent\"",
    );
    assert_has(&lines[1], "\"HEAD /b HTTP/1.1\" 200 ");
    assert_has(&lines[2], "\"POST /a/echo HTTP/1.1\" 400 ");
}
