//! A process that dies, or breaks the protocol, is replaced, and the rest go on.

use std::collections::BTreeSet;

use crate::harness::{PLAIN, Signal, Site, WITH_DATABASE, assert_has, get, post, tests};

tests! {
    a_killed_service_is_replaced,
    a_killed_proxy_is_replaced,
    a_killed_logger_is_replaced,
    a_killed_dispatcher_is_replaced,
    a_connection_waits_for_the_next_dispatcher,
    a_request_in_a_killed_service_ends_and_others_do_not,
    one_service_exits_at_start_and_the_others_serve,
    garbage_on_any_channel_gets_only_its_writer_replaced,
}

fn a_killed_service_is_replaced() {
    check_replacement("service.a");
}

fn a_killed_proxy_is_replaced() {
    check_replacement("dbproxy.main");
}

fn a_killed_logger_is_replaced() {
    check_replacement("logger");
}

fn a_killed_dispatcher_is_replaced() {
    check_replacement("dispatcher.default");
}

/// Twice, so that a replacement channel is itself replaced.
fn check_replacement(victim: &str) {
    let site = Site::start(WITH_DATABASE);
    site.post("/a/notes/1", "kept").ok();
    let mut others = site.members();
    others.remove(victim);

    for round in 1..=2 {
        site.kill(victim);
        use_every_channel(&site, round);
    }
    let note = format!("casemate: error: {victim} exited (signal: 9");
    assert_eq!(site.output().matches(&note).count(), 2);
    for (name, process) in others {
        assert!(!process.has_exited(), "{name} went with it");
    }
}

/// `round` tells this call's lines in the logs from earlier ones.
fn use_every_channel(site: &Site, round: usize) {
    let (access_log, service_log) = (site.access_log(), site.service_log());
    for name in ["a", "b"] {
        assert_eq!(site.wait_for_ok(&format!("/{name}/notes/1")), "kept");
        for (how, level) in [("print", "PRINT"), ("event", "INFO")] {
            let target = format!("/{name}/{how}?round={round}");
            site.post(&target, format!("round {round}")).ok();
            service_log.wait_for(&format!("{level} service.{name} round {round}"));
            access_log.wait_for(&target);
        }
    }
    let nowhere = format!("/nowhere?round={round}");
    assert_eq!(site.get(&nowhere).status, 404);
    access_log.wait_for(&nowhere);
}

fn a_connection_waits_for_the_next_dispatcher() {
    let site = Site::start(PLAIN);
    let dispatcher = site.member("dispatcher.default");
    site.launcher().freeze();
    dispatcher.signal(Signal::KILL);
    assert!(dispatcher.outlast());

    let mut client = site.connect();
    client.send(get("/a"));
    site.launcher().signal(Signal::CONT);
    assert_eq!(client.response().ok(), "GET /a");
}

fn a_request_in_a_killed_service_ends_and_others_do_not() {
    let site = Site::start(PLAIN);
    let [mut doomed, mut spared] = ["/a/echo", "/b/echo"].map(|target| {
        let mut client = site.connect();
        client.begin_post(target, 2);
        client
    });
    site.kill("service.a");
    doomed.expect_close();
    assert_eq!(spared.ask("hi").ok(), "hi");
    assert_eq!(spared.ask(get("/a")).ok(), "GET /a");
}

fn one_service_exits_at_start_and_the_others_serve() {
    let mut site = Site::start(&PLAIN.replacen("test-service", "test-quitter", 1));
    let log = site.service_log();
    log.wait_for_lines(2, "launcher service.a exited (exit status: 1)");
    assert_has(&log.wait_for("giving up"), " PRINT service.a ");

    assert_eq!(site.get("/b").ok(), "GET /b");
    site.wait_for_state("service.a", "broken");
    assert_eq!(site.get("/a").status, 500);
    site.launcher().signal(Signal::TERM);
    assert!(site.wait_for_exit().success());
}

fn garbage_on_any_channel_gets_only_its_writer_replaced() {
    const DAEMONS: [&str; 4] = ["dbproxy.main", "dispatcher.default", "logger", "monitor"];
    let site = Site::start(WITH_DATABASE);
    site.post("/a/notes/1", "kept").ok();
    let mut others = site.members();
    others.remove("service.a");

    // One to each daemon, and one to the launcher.
    let channels = DAEMONS.len() + 1;
    assert_eq!(site.get("/a/channels").ok(), channels.to_string());
    for channel in 0..channels {
        if channel == 3 {
            // Or so many exits in a row would mark it broken.
            site.admin(&["restart", "a"]);
            site.workers("service.a", 1);
        }
        let writer = site.member("service.a");
        let mut client = site.connect();
        client.send(post(&format!("/a/garble/{channel}"), ""));
        site.successor("service.a", &writer);
        use_every_channel(&site, channel);
    }

    let kills = (site.service_log()).wait_for_lines(channels, "service.a was killed because ");
    let accusers = kills.iter().filter_map(|line| line.split_once(" with "));
    let accusers = accusers.filter_map(|(_, rest)| rest.split(';').next());
    let accusers: BTreeSet<_> = accusers.collect();
    assert_eq!(accusers, DAEMONS.into(), "{kills:#?}");
    for (name, process) in others {
        assert!(!process.has_exited(), "{name} went with it");
    }
}
