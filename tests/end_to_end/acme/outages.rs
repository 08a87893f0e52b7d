//! An ACME server, known by its name, that fails single requests.

use std::time::SystemTime;

use super::front::Fault::{Answer, Cut};
use super::front::Front;
use super::orders::OBTAINED;
use super::pebble::Pebble;
use super::setbacks::{FAILED, WAITING, attempts};
use crate::harness::{assert_has, tests};

tests! {
    a_short_outage_costs_no_order_and_no_certificate needs [Program("pebble"), Program("curl")],
    an_order_that_turns_invalid_counts_as_no_certificate needs [Program("pebble"), Program("curl")],
    only_a_trusted_server_is_asked_and_its_wait_outlasts_acmed,
}

fn a_short_outage_costs_no_order_and_no_certificate() {
    let mut pebble = Pebble::new();
    pebble.start();
    let down = || Answer("502 Bad Gateway", "<html>");
    let faults = [
        // If these two counted as orders, the next would wait for minutes.
        ("/order-plz", down()),
        ("/order-plz", down()),
        ("/finalize-order/", Cut),
        ("/certZ/", down()),
    ];
    let front = Front::start(&pebble, faults);
    let site = pebble.site_with(&front.config(&pebble));
    let log = site.service_log();
    assert_has(
        &log.wait_for(FAILED),
        "502 Bad Gateway from https://localhost:",
    );
    log.wait_for(OBTAINED);
    pebble.visit("site.test").unwrap();
    assert_eq!((front.faults_left(), pebble.orders()), (0, 1));
}

fn an_order_that_turns_invalid_counts_as_no_certificate() {
    let mut pebble = Pebble::new();
    pebble.start();
    let begun = r#"{"status": "processing", "authorizations": [], "finalize": ""}"#;
    let invalid = r#"{"status": "invalid", "authorizations": [], "finalize": "",
        "error": {"type": "urn:ietf:params:acme:error:serverInternal", "status": 500}}"#;
    let faults = [
        ("/finalize-order/", Answer("200 OK", begun)),
        ("/my-order/", Answer("200 OK", invalid)),
        // So that the count stays as it is.
        ("/dir", Answer("503 Down\r\nRetry-After: 3600", "")),
    ];
    let front = Front::start(&pebble, faults);
    let site = pebble.site_with(&front.config(&pebble));
    assert_has(&site.service_log().wait_for(FAILED), "(serverInternal)");
    let (_, counted) = attempts(&site);
    assert_eq!([&counted["orders"], &counted["issued"]], [1, 0]);
}

fn only_a_trusted_server_is_asked_and_its_wait_outlasts_acmed() {
    let pebble = Pebble::new();
    let busy = Answer("429 Too Many Requests\r\nRetry-After: 3600", "");
    let front = Front::start(&pebble, [("/dir", busy)]);
    let config = front.config(&pebble);
    // The host's bundle lacks the test's authority.
    let site = pebble.site_with(&config.replace("ca = \"pebble.pem\"", ""));
    let log = site.service_log();
    assert_has(&log.wait_for(FAILED), "UnknownIssuer");
    assert_eq!(front.faults_left(), 1);

    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    site.reload(&config);
    log.wait_for("(rateLimited)");
    assert!(attempts(&site).1["hold"].as_u64() >= Some(now + 3600));
    site.kill("acmed");
    log.wait_for(WAITING);
}
