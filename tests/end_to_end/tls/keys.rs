//! Where the keys are, and what happens when they change or keyd is down.

use std::fs;
use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::ClientConfig;

use super::handshakes::needing_two_hellos;
use super::{TlsClient, certify, offering, start};
use crate::accounts::holds;
use crate::harness::{Load, Signal, Site, assert_has, tests, wait_until};

tests! {
    certificates_reload_without_a_drop,
    a_bad_certificate_fails_the_reload_and_the_old_one_stays,
    handshakes_that_wait_on_a_keyd_that_dies_finish_on_the_next,
    while_keyd_is_stopped_established_connections_go_on,
    the_private_key_is_in_keyd_alone needs [Root],
}

fn certificates_reload_without_a_drop() {
    let site = start("");
    let address = site.addresses[0];
    let mut established = TlsClient::connect(address);
    established.get("/a");
    let dispatcher = site.member("dispatcher.default");
    let visit = || assert_eq!(TlsClient::connect(address).get("/a"), "GET /a");
    Load::during(visit, |load| {
        for _ in 0..3 {
            let old = site.member("keyd");
            let new = certify(&site, "site", &["site.test"]);
            site.admin(&["reload"]);
            wait_until("the new certificate", || {
                TlsClient::connect(address).is_shown(&new)
            });
            assert!(old.outlast());
            load.flows();
            assert_eq!(established.get("/b"), "GET /b");
        }
    });
    assert!(!dispatcher.has_exited());
    assert!(!site.output().contains("warning"), "{}", site.output());
}

fn a_bad_certificate_fails_the_reload_and_the_old_one_stays() {
    let site = start("");
    let old = fs::read_to_string(site.path("site.pem")).unwrap();
    let of_another_key = certify(&site, "other", &["site.test"]);
    for bad in ["not a certificate", &of_another_key] {
        site.write("site.pem", bad);
        assert_has(&site.admin_refusal(&["reload"]), "keyd");
        assert!(TlsClient::connect(site.addresses[0]).is_shown(&old));
    }
}

/// A client whose last hello has been sent.
fn waiting(site: &Site, config: &ClientConfig, hellos: usize) -> TlsClient {
    let mut client = TlsClient::unopened(site.addresses[0], "site.test", config);
    let mut socket = client.socket().try_clone().unwrap();
    socket.write_all(&client.take_records()).unwrap();
    for _ in 1..hellos {
        client.session().read_tls(&mut socket).unwrap();
        client.session().process_new_packets().unwrap();
        socket.write_all(&client.take_records()).unwrap();
    }
    client
}

fn handshakes_that_wait_on_a_keyd_that_dies_finish_on_the_next() {
    let site = start("");
    TlsClient::connect(site.addresses[0]);
    let keyd = site.member("keyd");
    keyd.freeze();
    let mut clients = vec![waiting(&site, &needing_two_hellos(), 2)];
    // More than a range has threads.
    clients.extend((0..12).map(|_| waiting(&site, &offering(&[]), 1)));
    site.member("dispatcher.default").wait_until_idle();
    keyd.signal(Signal::KILL);
    assert!(keyd.outlast());
    clients.push(waiting(&site, &offering(&[]), 1));
    for mut client in clients {
        assert_eq!(client.get("/a"), "GET /a");
    }
}

fn while_keyd_is_stopped_established_connections_go_on() {
    let site = start("");
    let mut established = TlsClient::connect(site.addresses[0]);
    let keyd = site.member("keyd");
    keyd.freeze();
    let mut new = waiting(&site, &offering(&[]), 1);
    for _ in 0..20 {
        assert_eq!(established.get("/a"), "GET /a");
    }
    keyd.signal(Signal::CONT);
    assert_eq!(new.get("/b"), "GET /b");
}

fn the_private_key_is_in_keyd_alone() {
    let site = start("");
    assert_eq!(TlsClient::connect(site.addresses[0]).get("/a"), "GET /a");
    let pem = fs::read_to_string(site.path("site.key")).unwrap();
    let lines: Vec<_> = pem.lines().filter(|line| !line.starts_with('-')).collect();
    let der = BASE64_STANDARD.decode(lines.concat()).unwrap();
    // In PKCS #8 for P-384, the secret number follows a version and its own length.
    let start = memchr::memmem::find(&der, &[2, 1, 1, 4, 48]).unwrap() + 5;
    let forms = [&der[start..start + 48], lines[1].as_bytes()];

    let mut members = site.members();
    assert!(members.contains_key("dispatcher.default"));
    members.retain(|_, process| holds(process, &forms));
    assert_eq!(members.into_keys().collect::<Vec<_>>(), ["keyd"]);
}
