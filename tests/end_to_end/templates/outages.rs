//! The site goes on without pubd, and pubd comes back with what was published.

use std::fs;

use super::{CONFIG, expect_version, start, write_version};
use crate::harness::{Signal, Site, tests};

tests! {
    services_serve_while_pubd_is_stopped_and_publish_replaces_it,
    a_crash_of_pubd_publishes_nothing,
    pubd_comes_back_though_its_tree_is_gone,
    a_process_that_starts_while_pubd_is_stopped_serves_once_it_goes_on,
}

/// Afterwards `b` has only what the new pubd sent it.
#[track_caller]
pub(super) fn kill_pubd_and_restart_a_service(site: &Site) {
    site.kill("pubd");
    site.admin(&["restart", "b"]);
}

fn services_serve_while_pubd_is_stopped_and_publish_replaces_it() {
    let site = start(CONFIG);
    site.member("pubd").freeze();
    expect_version(&site, 1);
    write_version(&site, 2);
    site.admin(&["publish"]);
    expect_version(&site, 2);
}

fn a_crash_of_pubd_publishes_nothing() {
    let site = start(CONFIG);
    write_version(&site, 2);
    site.admin(&["publish"]);
    site.workers("pubd", 1);
    write_version(&site, 3);
    for _ in 0..2 {
        site.member("pubd").signal(Signal::KILL);
        expect_version(&site, 2);
        site.admin(&["restart", "b"]);
        expect_version(&site, 2);
        site.wait_for_state("pubd", "running");
    }
}

fn pubd_comes_back_though_its_tree_is_gone() {
    let mut site = start(CONFIG);
    fs::rename(site.path("templates"), site.path("moved")).unwrap();
    kill_pubd_and_restart_a_service(&site);
    expect_version(&site, 1);
    assert!(site.admin_refusal(&["publish"]).contains("templates"));

    // A directory that has been put in its place is found.
    write_version(&site, 2);
    site.write("templates/own.html", "");
    site.write("templates/mail/new.txt", "");
    site.admin(&["publish"]);
    expect_version(&site, 2);
    site.stop();
}

fn a_process_that_starts_while_pubd_is_stopped_serves_once_it_goes_on() {
    let site = start(CONFIG);
    let pubd = site.member("pubd");
    pubd.freeze();
    let service = site.kill("service.b");
    // Longer than its later orders wait for pubd.
    crate::harness::pause(1500);
    pubd.signal(Signal::CONT);
    assert_eq!(site.wait_for_ok("/b/page/page.html"), "1,1,1,");
    assert!(!service.has_exited());
}
