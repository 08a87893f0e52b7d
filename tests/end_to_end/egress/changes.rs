//! Reloads and crashes; and that a process which can connect never has a client's socket.

use std::io::Read;
use std::sync::{Mutex, mpsc};

use serde_json::Value;

use super::{assert_nothing_was_denied, connect_to, mocks, service};
use crate::harness::{PATIENCE, Site, assert_has, post, tests, wait_until};

tests! {
    connections_outlast_reloads_and_the_daemon_is_replaced needs [Jails],
    a_draining_process_keeps_its_list_when_the_site_has_none needs [Jails],
    a_service_that_can_connect_is_lent_no_socket needs [Jails],
}

fn connections_outlast_reloads_and_the_daemon_is_replaced() {
    let echo = mocks::echo();
    let config = |of_b| {
        let services = service("b", &[of_b]) + &service("a", &["echo.test:7"]);
        services + &connect_to(&[("echo.test:7", echo), (of_b, echo)])
    };
    let site = Site::start(&config("old.test:7"));
    let hold = |name: &str, to: &str| site.post(&format!("/{name}/hold"), to).ok();
    let daemon = site.member("egress");
    assert_eq!(hold("a", "echo.test:7"), "ping");

    site.reload(&format!("\n\n{}", config("new.test:7")));
    assert_eq!(site.member("egress").pid, daemon.pid);
    assert_eq!(site.get("/a/ping").ok(), "ping");
    assert_eq!(hold("b", "new.test:7"), "ping");

    site.kill("egress");
    assert_has(&site.get("/a/ping").ok(), "reset");
    assert_eq!(hold("a", "echo.test:7"), "ping");

    site.admin(&["restart", "egress"]);
    site.workers("egress", 1);
    assert_eq!(hold("a", "echo.test:7"), "ping");
    assert!(!site.output().contains("egress was killed"));
    site.kill("service.a");
    wait_until("a new process to connect", || {
        site.post("/a/hold", "echo.test:7").text() == "ping"
    });
    assert_nothing_was_denied(site);
}

fn a_draining_process_keeps_its_list_when_the_site_has_none() {
    let ((tell, has_come), (release, released)) = (mpsc::channel(), mpsc::channel());
    let released = Mutex::new(released);
    let slow = mocks::serve(move |mut stream| {
        stream.read_to_end(&mut Vec::new())?;
        tell.send(()).unwrap();
        let answer: &str = released.lock().unwrap().recv().unwrap();
        std::io::Write::write_all(&mut stream, answer.as_bytes())
    });
    let site =
        Site::start(&(service("a", &["slow.test:1"]) + &connect_to(&[("slow.test:1", slow)])));
    let (mut client, daemon) = (site.connect(), site.member("egress"));
    client.send(post("/a/exchange/slow.test:1", "x"));
    has_come.recv_timeout(PATIENCE).unwrap();

    site.reload(&service("a", &[]));
    assert_has(
        &site.post("/a/hold", format!("127.0.0.1:{slow}")).ok(),
        "failed",
    );
    release.send("at last").unwrap();
    assert_eq!(client.response().ok(), "at last");
    wait_until("the daemon to exit", || daemon.has_exited());
    assert!(!site.output().contains("egress was killed"));
    wait_until("its files to go", || {
        site.path("state/names").read_dir().unwrap().count() == 0
    });
}

fn a_service_that_can_connect_is_lent_no_socket() {
    let without = service("a", &[]);
    let with = service("a", &["echo.test:7"]) + &connect_to(&[("echo.test:7", mocks::echo())]);
    let site = Site::start(&with);
    let is_lent = || {
        let (process, mut client) = (site.workers("service.a", 1).remove(0), site.connect());
        // The handler has begun to read, and waits for the rest.
        client.begin_post("/a/hold", 1);
        process.holds(&client.server_socket())
    };
    assert!(!is_lent());
    let audit = site.admin(&["audit"]);
    for line in [
        "destination echo.test:7 (at 127.0.0.1:",
        "no client's socket: it can connect",
        "a channel to service a (relayed)",
        "the connections of service a",
    ] {
        assert_has(&audit, line);
    }
    let audit: Value = serde_json::from_str(&site.admin(&["audit", "--json"])).unwrap();
    for member in audit["members"].as_array().unwrap() {
        let protections = member["processes"][0]["protections"].as_object().unwrap();
        let granted = protections.values().filter(|own| *own == "granted");
        assert_eq!(granted.count(), usize::from(member["name"] == "egress"));
    }
    site.reload(&without);
    assert!(is_lent());
    site.reload(&with);
    assert!(!is_lent());
}
