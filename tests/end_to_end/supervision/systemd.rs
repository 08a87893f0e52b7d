//! systemd's protocols, with the test in its place.

use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixDatagram;

use super::{Obstacle, with_version};
use crate::harness::{Client, PLAIN, Signal, Site, get, tests, wait_for};

tests! {
    readiness_the_watchdog_and_the_stop_are_announced,
    a_passed_socket_is_served_and_outlasts_a_reload,
}

/// Gives the messages that came before the next one with `text`.
#[track_caller]
fn receive_until(socket: &UnixDatagram, text: &str) -> String {
    let (mut earlier, mut buffer) = (String::new(), [0; 1024]);
    wait_for(text, || {
        let length = socket.recv(&mut buffer).ok()?;
        let message = String::from_utf8_lossy(&buffer[..length]);
        if message.contains(text) {
            return Some(earlier.clone());
        }
        earlier += &message;
        None
    })
}

#[track_caller]
fn expect_no_member_to_have(site: &Site, variable: &str) {
    for (name, process) in site.members() {
        assert!(!process.environment().contains_key(variable), "{name}");
    }
}

fn readiness_the_watchdog_and_the_stop_are_announced() {
    // The first run makes the service's directory.
    let mut site = Site::start(PLAIN);
    site.stop();
    let held = Obstacle::new(&site, "hold");
    let socket = UnixDatagram::bind(site.path("notify")).unwrap();
    socket.set_nonblocking(true).unwrap();
    site.spawn(site.command().env("NOTIFY_SOCKET", site.path("notify")));

    site.find_address();
    assert_eq!(site.wait_for_ok("/b"), "GET /b");
    for _ in 0..2 {
        assert!(!receive_until(&socket, "WATCHDOG=1").contains("READY=1"));
    }
    drop(held);
    receive_until(&socket, "READY=1");
    assert_eq!(site.get("/a").ok(), "GET /a");
    receive_until(&socket, "WATCHDOG=1");
    expect_no_member_to_have(&site, "NOTIFY_SOCKET");

    site.launcher().signal(Signal::TERM);
    receive_until(&socket, "STOPPING=1");
    drop(socket);
    site.expect_clean_exit();
}

fn a_passed_socket_is_served_and_outlasts_a_reload() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let config = format!("{PLAIN}[[listener]]\naddress = \"{address}\"\n");
    let mut site = Site::new(&config);
    // This is the request that would make systemd start the site.
    let mut first = Client::connect(address);
    first.send(get("/a"));

    let activate = r#"export LISTEN_PID=$$ LISTEN_FDS=1; exec "$@" 3<&0 </dev/null"#;
    let mut command = site.command_through(&["/bin/sh", "-c", activate, "sh"]);
    site.spawn_with_input(&mut command, OwnedFd::from(listener).into());
    assert_eq!(first.response().ok(), "GET /a");
    site.find_address();
    assert_eq!(site.addresses, [address]);
    expect_no_member_to_have(&site, "LISTEN_FDS");

    site.reload(&with_version(&config, 2));
    site.admin(&["restart", "dispatcher.default"]);
    assert_eq!(site.get("/a").field("x-version"), Some("2"));
}
