//! Many changes and deaths, while clients keep asking. Nothing fails, and nothing leaks.

use std::collections::BTreeMap;
use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{SERVICE_C, build, pids, with_own_binary, with_version, write_procedure};
use crate::harness::{Caller, Errand, Process, Site, Traffic, WITH_DATABASE, tests, wait_until};

tests! {
    fifty_reloads_and_restarts_fail_no_request,
    killing_each_process_fails_no_request_that_avoids_it,
}

/// How far the launcher's heap may move without a leak.
const SLACK_KIB: u64 = 256;

fn fifty_reloads_and_restarts_fail_no_request() {
    let base = with_own_binary(WITH_DATABASE);
    let mut site = Site::new(&base);
    build(&site, 0);
    site.run(&mut site.command());
    let descriptors = descriptors(&site);
    let programs = programs(&site);

    let mut memory = Vec::new();
    Traffic::during(site.addresses[0], write_and_read, |traffic| {
        for round in 1..=5 {
            let config = with_version(&base, round);
            let change = |expected: &str, arguments: &[&str]| {
                assert_eq!(site.admin(arguments).trim_end(), expected);
                traffic.flows();
            };
            let reload = |what: &str| change(&format!("reloaded: {what}"), &["reload"]);
            let restart = |name| change(&format!("restarted {name}"), &["restart", name]);

            site.configure(&config);
            reload("replaced service.a");
            build(&site, round as u64);
            reload("replaced service.a");
            site.configure(&format!("{config}{SERVICE_C}"));
            reload("added service.c");
            write_procedure(&site, &format!("{round} AS n"));
            reload("replaced dbproxy.main");
            restart("dispatcher.default");
            restart("service.b");
            restart("dbproxy.main");
            site.configure(&config);
            reload("removed service.c");
            restart("service.a");

            // A new level replaces every service, proxy and dispatcher at once.
            site.reload(&format!("{config}\n[log]\nlevel = \"warn\"\n"));
            traffic.flows();
            site.reload(&config);
            memory.push(heap_kib(site.launcher()));
        }
    });

    expect_descriptors(&site, &descriptors);
    wait_until("old programs to go", || {
        self::programs(&site) <= programs + 1
    });
    assert!(memory[4] <= memory[1] + SLACK_KIB, "{memory:?}");
    for sign in ["was killed", "exited", "error: "] {
        assert!(!site.output().contains(sign), "{sign}");
    }
}

fn killing_each_process_fails_no_request_that_avoids_it() {
    let listeners = "[[listener]]\naddress = \"127.0.0.1:0\"\n\
                     [[listener]]\nname = \"other\"\naddress = \"127.0.0.1:0\"\n";
    let site = Site::start(&format!("{WITH_DATABASE}{listeners}"));
    site.post("/a/notes/0", "kept").ok();
    let descriptors = descriptors(&site);
    let programs = programs(&site);

    // Each with a listener and an errand that do not need it.
    let victims: [(&str, usize, Errand); 7] = [
        ("service.a", 0, |caller| read(caller, "b")),
        ("service.b", 0, |caller| read(caller, "a")),
        ("dbproxy.main", 0, echo),
        ("dispatcher.default", 1, write_and_read),
        ("dispatcher.other", 0, write_and_read),
        ("logger", 0, write_and_read),
        ("monitor", 0, write_and_read),
    ];
    let mut memory = Vec::new();
    for _ in 0..3 {
        for (victim, listener, errand) in victims {
            Traffic::during(site.addresses[listener], errand, |_| {
                site.kill(victim);
                site.wait_for_state(victim, "running");
                for target in ["/a/notes/0", "/b/notes/0"] {
                    assert_eq!(site.wait_for_ok(target), "kept");
                }
            });
        }
        memory.push(heap_kib(site.launcher()));
    }

    expect_descriptors(&site, &descriptors);
    assert_eq!(self::programs(&site), programs);
    assert!(memory[2] <= memory[0] + SLACK_KIB, "{memory:?}");
    for (victim, ..) in victims {
        assert_eq!(site.status_of(victim)["failures"], 3, "{victim}");
    }
}

fn write_and_read(caller: &mut Caller) {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    let id = NEXT.fetch_add(1, Ordering::Relaxed);
    let text = format!("note {id}");
    caller.ask("POST", &format!("/a/notes/{id}"), &text).ok();
    for service in ["a", "b", "b"] {
        let target = format!("/{service}/notes/{id}");
        assert_eq!(caller.ask("GET", &target, "").ok(), text);
    }
}

fn read(caller: &mut Caller, service: &str) {
    let target = format!("/{service}/notes/0");
    assert_eq!(caller.ask("GET", &target, "").ok(), "kept");
}

fn echo(caller: &mut Caller) {
    for target in ["/a/echo", "/b/echo"] {
        assert_eq!(caller.ask("POST", target, "hello").ok(), "hello");
    }
}

/// How many each process has.
type Descriptors = BTreeMap<String, usize>;

/// Once the site is at rest.
fn descriptors(site: &Site) -> Descriptors {
    pids(site);
    site.members().values().for_each(Process::wait_until_idle);
    count_descriptors(site)
}

fn count_descriptors(site: &Site) -> Descriptors {
    let members = site.members();
    let members = members.iter().map(|(name, process)| (&**name, process));
    let count = |process: &Process| {
        // SQLite opens its files as each connection first needs them.
        let all = process.descriptors();
        all.iter().filter(|path| !path.contains("main.db")).count()
    };
    (members.chain([("launcher", site.launcher())]))
        .map(|(name, process)| (name.to_owned(), count(process)))
        .collect()
}

#[track_caller]
fn expect_descriptors(site: &Site, expected: &Descriptors) {
    pids(site);
    let mut last = Descriptors::new();
    wait_until(&format!("descriptors to be {expected:?}"), || {
        let now = count_descriptors(site);
        if now != last && now != *expected {
            eprintln!("descriptors are {now:?}");
        }
        last = now;
        last == *expected
    });
}

fn programs(site: &Site) -> usize {
    fs::read_dir(site.path("state/programs")).unwrap().count()
}

fn heap_kib(process: &Process) -> u64 {
    process.status("RssAnon")[0].parse().unwrap()
}
