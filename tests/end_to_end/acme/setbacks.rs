//! An ACME server that is down, or that cannot validate.

use std::fs;

use super::orders::{OBTAINED, home};
use super::pebble::{Pebble, Port};
use crate::harness::{Site, assert_has, tests};

tests! {
    the_site_starts_while_the_server_is_down needs [Program("pebble"), Program("curl")],
    neither_a_crash_nor_a_reload_hurries_the_next_order needs [Program("pebble"), Program("curl")],
}

pub(super) const FAILED: &str = "cannot obtain a certificate for site.test";
pub(super) const WAITING: &str = "the last try for site.test failed, and the next is at ";

/// The name and the contents of acmed's count.
pub(super) fn attempts(site: &Site) -> (String, serde_json::Value) {
    let mut files = home(site, "acmed").into_iter();
    let (name, text) = files.find(|it| it.0.starts_with("attempts-")).unwrap();
    (name, serde_json::from_str(&text).unwrap())
}

fn the_site_starts_while_the_server_is_down() {
    let mut pebble = Pebble::new();
    let site = pebble.site(&["site.test"]);
    let log = site.service_log();
    let failure = log.wait_for(FAILED);
    assert_has(&failure, "Connection refused");
    log.wait_for("help: check `directory` under [acme]");

    pebble.start();
    log.wait_for(OBTAINED);
    pebble.visit("site.test").unwrap();
}

fn neither_a_crash_nor_a_reload_hurries_the_next_order() {
    let mut pebble = Pebble::new();
    pebble.validates_at = Port::Closed;
    pebble.start();
    let site = pebble.site(&["site.test"]);
    let log = site.service_log();
    let failure = log.wait_for(FAILED);
    assert_has(&failure, "site.test is not proved");
    log.wait_for("must lead to this listener on port 443");

    // The first wait is short enough to pass on a busy host, so make this the fourth.
    site.member("acmed").freeze();
    let (name, mut attempts) = attempts(&site);
    attempts["orders"] = 4.into();
    let file = site.path(&format!("state/acmed/files/{name}"));
    fs::write(&file, attempts.to_string()).unwrap();

    site.kill("acmed");
    log.wait_for(WAITING);
    let orders = pebble.orders();
    site.kill("acmed");
    log.wait_for_lines(2, WAITING);
    site.reload(&pebble.config(&["site.test"]).replace("ops@", "other@"));
    log.wait_for_lines(3, WAITING);
    assert_eq!(pebble.orders(), orders);

    log.wait_for(&format!("help: to order sooner, remove {name}"));
    let failures = log.lines_with("is not proved").len();
    fs::remove_file(file).unwrap();
    site.admin(&["restart", "acmed"]);
    log.wait_for_lines(failures + 1, "is not proved");
    assert_eq!(pebble.accounts(), 1);
}
