//! Services that crash or hang, a database that is down, and a terminal that is blocked.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use rustix::fs::{CWD, FlockOperation, Mode, fcntl_lock, mkfifoat};

use super::{Obstacle, SERVICE_C, with_line, with_version};
use crate::harness::{
    Client, PLAIN, Signal, Site, WITH_DATABASE, assert_has, get, post, tests, wait_until,
};

tests! {
    a_broken_service_is_tried_again_unaided,
    a_locked_database_delays_readiness_and_only_its_own_services,
    start_restart_and_reload_each_mend_a_broken_service,
    a_broken_service_holds_up_no_reload_of_others,
    a_service_that_spins_is_replaced,
    a_service_that_blocks_is_replaced,
    requests_wait_while_a_service_restarts,
    requests_wait_only_so_long,
    a_blocked_terminal_stops_no_restart,
}

/// The cause has gone by the time that it returns.
fn break_service(site: &Site) {
    let _failing = Obstacle::new(site, "fail");
    site.workers("service.a", 1)[0].signal(Signal::KILL);
    site.wait_for_state("service.a", "broken");
    assert_eq!(site.get("/a").status, 500);
    assert_eq!(site.get("/b").ok(), "GET /b");
}

fn a_broken_service_is_tried_again_unaided() {
    let site = Site::start(PLAIN);
    break_service(&site);
    let status = site.status_of("service.a");
    assert_eq!(status["failures"], 5);
    assert_eq!(status["last_failure"], "service.a exited (exit status: 1)");
    site.wait_for_output("it is broken, and will be tried again in 30s");

    site.member("service.a");
    site.wait_for_state("service.a", "running");
    assert_eq!(site.get("/a").ok(), "GET /a");
}

fn start_restart_and_reload_each_mend_a_broken_service() {
    let site = Site::start(PLAIN);
    site.configure(&with_version(PLAIN, 2));
    let commands: [&[&str]; 3] = [&["start", "a"], &["restart", "a"], &["reload"]];
    for command in commands {
        break_service(&site);
        site.admin(command);
        assert_eq!(site.get("/a").ok(), "GET /a", "after {command:?}");
    }
}

fn a_broken_service_holds_up_no_reload_of_others() {
    let site = Site::start(PLAIN);
    break_service(&site);
    let _failing = Obstacle::new(&site, "fail");
    site.reload(&format!("{PLAIN}{SERVICE_C}"));
    assert_eq!(site.get("/c").ok(), "GET /c");
}

fn a_service_that_spins_is_replaced() {
    check_hang("/a/spin");
}

fn a_service_that_blocks_is_replaced() {
    check_hang("/a/block");
}

fn check_hang(target: &str) {
    let site = Site::start(PLAIN);
    let old = site.member("service.a");
    let mut client = site.connect();
    client.begin_post("/a/echo", 2);
    site.reload(&with_line(PLAIN, "hang_timeout = \"2s\""));
    client.send([&b"hi"[..], &post(target, "")].concat());
    assert_eq!(client.response().ok(), "hi");
    assert_eq!(site.get("/b").ok(), "GET /b");

    client.expect_close();
    site.wait_for_output("service.a was killed because it had hung for 2s");
    assert!(old.has_exited());
    assert_eq!(site.wait_for_ok("/a"), "GET /a");
}

/// Gives a client whose request has reached the dispatcher while service `a` cannot start.
fn ask_during_restart(site: &Site) -> (Client, Obstacle) {
    let held = Obstacle::new(site, "hold");
    site.kill("service.a");
    let mut client = site.connect();
    client.send(get("/a"));
    // Connections are accepted in order.
    assert_eq!(site.get("/b").ok(), "GET /b");
    (client, held)
}

fn requests_wait_while_a_service_restarts() {
    let site = Site::start(PLAIN);
    let (mut client, held) = ask_during_restart(&site);
    assert!(client.is_silent());
    drop(held);
    assert_eq!(client.response().ok(), "GET /a");
}

fn requests_wait_only_so_long() {
    let site = Site::start(PLAIN);
    let (mut client, _held) = ask_during_restart(&site);
    assert_eq!(client.response().status, 503);
    assert_eq!(site.status_of("service.a")["state"], "starting");
}

fn a_locked_database_delays_readiness_and_only_its_own_services() {
    let mut site = Site::start(&format!("{WITH_DATABASE}{SERVICE_C}"));
    site.post("/a/notes/1", "kept").ok();
    site.stop();
    // SQLite's own locks are on ranges of this file.
    let path = site.path("state/dbproxy.main/files/main.db");
    let lock = File::options().write(true).open(path).unwrap();
    fcntl_lock(&lock, FlockOperation::LockExclusive).unwrap();

    site.spawn(&mut site.command());
    site.find_address();
    assert_eq!(site.wait_for_ok("/c"), "GET /c");
    site.wait_for_output("database is locked");
    assert_has(&site.wait_for_output("starting it again"), "dbproxy.main");
    assert_eq!(site.status()["ready"], false);
    assert_eq!(site.status_of("service.a")["state"], "waiting");
    assert!(!site.output().contains("ready on"));

    drop(lock);
    site.wait_for_output("ready on");
    assert_eq!(site.get("/a/notes/1").ok(), "kept");
}

fn a_blocked_terminal_stops_no_restart() {
    let mut site = Site::new(PLAIN);
    mkfifoat(CWD, site.path("terminal"), Mode::RUSR | Mode::WUSR).unwrap();
    let mut options = File::options();
    options.read(true).write(true);
    options.custom_flags(libc::O_NONBLOCK);
    let mut terminal = options.open(site.path("terminal")).unwrap();
    while terminal.write(&[b'x'; 4096]).is_ok() {}

    let wrapper = ["/bin/sh", "-c", r#"exec "$@" >terminal 2>&1"#, "sh"];
    site.spawn(&mut site.command_through(&wrapper));
    site.find_address();
    wait_until("the site to be ready", || site.status()["ready"] == true);
    for victim in ["service.a", "logger", "dispatcher.default"] {
        site.post("/a/print", "unseen").ok();
        site.kill(victim);
        assert_eq!(site.wait_for_ok("/a"), "GET /a");
    }
    assert_has(&site.admin(&["restart", "a"]), "restarted service.a");
    site.service_log().wait_for("launcher restarted service.a");
    site.launcher().signal(Signal::TERM);
    assert!(site.wait_for_exit().success());
}
