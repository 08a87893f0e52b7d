//! Which guard stops which attempt.

use super::attempts::{FORGED, Outcomes, make_all};
use super::scene::Operator::{Ordinary, Tester};
use super::scene::{EPERM, Intruder, LAYERS, NAMESPACES, intruder};
use crate::harness::{Site, assert_has, tests};

tests! {
    the_full_jail_stops_every_attempt needs [Root],
    with_every_guard_off_every_attempt_works needs [FastOpen],
    without_root_every_attempt_is_stopped needs [UserNamespaces],
    landlock_and_seccomp_stop_every_attempt_without_namespaces needs [Landlock(1)],
    seccomp_alone_guards_all_but_files,
    landlock_alone_guards_files_processes_and_connect needs [Landlock(6)],
    namespaces_alone_guard_files_processes_and_new_sockets needs [UserNamespaces],
    uids_alone_guard_files_and_processes needs [Root],
    a_service_cannot_log_under_anothers_name,
}

fn the_full_jail_stops_every_attempt() {
    assert_stopped(&make_all(Tester, &[]), &[""]);
}

fn with_every_guard_off_every_attempt_works() {
    let outcomes = make_all(Ordinary, &LAYERS);
    assert!(outcomes.values().all(Result::is_ok), "{outcomes:#?}");
}

fn without_root_every_attempt_is_stopped() {
    assert_stopped(&make_all(Ordinary, &[]), &[""]);
}

fn landlock_and_seccomp_stop_every_attempt_without_namespaces() {
    assert_stopped(&make_all(Ordinary, &NAMESPACES), &[""]);
}

fn seccomp_alone_guards_all_but_files() {
    let outcomes = make_all(Ordinary, &all_but(&["seccomp"]));
    let guarded = [
        "connect",
        "fast-open",
        "outlive",
        "read memory by a call",
        "signal",
        "start",
    ];
    // Fast Open on a socket that is still connected would fail anyway, with another error.
    for error in assert_stopped(&outcomes, &guarded) {
        assert_has(error, EPERM);
    }
}

fn landlock_alone_guards_files_processes_and_connect() {
    let outcomes = make_all(Ordinary, &all_but(&["landlock"]));
    let guarded = ["change", "connect", "read", "signal", "start another"];
    assert_stopped(&outcomes, &guarded);
}

fn namespaces_alone_guard_files_processes_and_new_sockets() {
    let outcomes = make_all(Ordinary, &all_but(&NAMESPACES));
    let guarded = ["change", "connect a new", "read", "signal", "start another"];
    assert_stopped(&outcomes, &guarded);
}

fn uids_alone_guard_files_and_processes() {
    assert_stopped(&make_all(Tester, &LAYERS), &["change", "read", "signal"]);
}

/// No setting turns this off. The same line does pass for `b`'s once the log can be opened, in
/// [`with_every_guard_off_every_attempt_works`].
fn a_service_cannot_log_under_anothers_name() {
    let site = Site::start(&(intruder("a", "") + &intruder("b", "")));
    let log = site.service_log();
    for action in ["print", "event"] {
        Intruder(&site, "a").does(action, &["", FORGED, &format!("\r{FORGED}")]);
    }
    for line in log.wait_for_lines(4, FORGED) {
        assert_eq!(line.split(' ').nth(2), Some("service.a"), "{line}");
        assert!(!line.contains('\r'), "{line:?}");
    }

    Intruder(&site, "b").does("event", &["genuine"]);
    let shape = |line: &str| line.replace(|it: char| it.is_ascii_digit(), "0");
    let genuine = log.wait_for("genuine").replace("genuine", "forged");
    let (genuine, _id) = genuine.split_once(" request=").unwrap();
    assert_eq!(shape(genuine), shape(FORGED));
}

fn all_but(kept: &[&str]) -> Vec<&'static str> {
    let layers = LAYERS.into_iter();
    layers.filter(|layer| !kept.contains(layer)).collect()
}

/// Checks the attempts whose names begin in one of these ways, and gives their errors.
#[track_caller]
fn assert_stopped<'a>(outcomes: &'a Outcomes, beginnings: &[&str]) -> Vec<&'a str> {
    let mut errors = Vec::new();
    for beginning in beginnings {
        let earlier = errors.len();
        for (name, outcome) in outcomes {
            if name.starts_with(beginning) {
                errors.push(outcome.as_ref().expect_err(name).as_str());
            }
        }
        assert!(errors.len() > earlier, "no attempt is to {beginning:?}");
    }
    errors
}
