//! Files and terminals that stop taking lines.

use std::io::{BufRead, BufReader};

use super::*;

/// Every write to it fails as on a full disk.
const FULL: &str = "/dev/full";

fn send_requests(site: &mut Site, count: usize) {
    let mut null = site.link(Role::Service, "null");
    for sent in 1..=count {
        null.send(Record::Access(request()));
        site.settle();
        assert_eq!(null.confirmations(), [sent as u64]);
    }
}

fn send_events(site: &mut Site, count: usize) {
    let mut null = site.link(Role::Service, "null");
    for _ in 0..count {
        null.send(info(&"x".repeat(1000)));
        site.settle();
    }
}

#[test]
fn a_full_access_log_is_reported_once_and_its_losses_when_it_recovers() {
    let mut site = Site::new();
    site.open(Purpose::AccessLog, FULL);
    send_requests(&mut site, 3);
    let lines = site.files.service_log();
    assert!(matches!(&lines[..], [line] if line.contains("No space left on device")));

    site.open(Purpose::AccessLog, "access.log");
    send_requests(&mut site, 1);
    let files = site.stop();
    let expected = "WARN logger lost 3 lines of the access log because writes failed";
    assert_eq!(files.service_log()[1..], [expected]);
    assert_eq!(files.lines("access.log").len(), 1);
}

#[test]
fn a_full_service_log_counts_its_losses_exactly() {
    let mut site = Site::new();
    site.open(Purpose::ServiceLog, FULL);
    send_events(&mut site, 3);
    site.open(Purpose::ServiceLog, "service.log");
    let files = site.stop();
    let expected = "WARN logger lost 3 lines of the service log because writes failed";
    assert_eq!(files.service_log(), [expected]);
    let shown = files.lines("terminal");
    let complaints = shown.iter().filter(|line| line.contains("cannot write"));
    assert_eq!(complaints.count(), 1);
}

#[test]
fn losses_that_no_file_can_take_are_shown_at_the_end() {
    let mut site = Site::new();
    site.open(Purpose::AccessLog, FULL);
    site.open(Purpose::ServiceLog, FULL);
    send_requests(&mut site, 2);
    let expected = "logger: warning: lost 2 lines of the access log because writes failed";
    assert!(site.stop().lines("terminal").contains(&expected.to_owned()));
}

#[test]
fn a_blocked_terminal_stops_nothing_and_learns_what_it_missed() {
    const EVENTS: usize = 2000;
    let (screen, terminal) = io::pipe().unwrap();
    let mut site = Site::with_terminal(terminal);
    send_events(&mut site, EVENTS);
    assert_eq!(site.files.service_log().len(), EVENTS);

    let (mut shown, mut skipped) = (0, 0);
    let mut lines = BufReader::new(screen).lines();
    while shown + skipped < EVENTS {
        let line = lines.next().unwrap().unwrap();
        match line.strip_prefix("logger: warning: skipped ") {
            Some(rest) => skipped += rest.split(' ').next().unwrap().parse::<usize>().unwrap(),
            None => shown += 1,
        }
    }
    assert!(skipped > 0);
    assert_eq!(shown + skipped, EVENTS);
}

#[test]
fn a_closed_terminal_stops_nothing_and_is_reported_at_the_end() {
    let (_, terminal) = io::pipe().unwrap();
    let mut site = Site::with_terminal(terminal);
    send_events(&mut site, 3);
    let expected = "WARN logger the terminal was blocked or closed, and missed up to 3 lines";
    assert_eq!(site.stop().service_log()[3..], [expected]);
}
