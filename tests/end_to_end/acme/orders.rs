//! Issue and renewal, with Pebble validating for real.

use std::fs;

use super::pebble::{Pebble, Port, trusting};
use super::visit::{curl, output};
use crate::harness::{Load, Signal, Site, assert_has, pause, tests, wait_for};
use crate::tls::TlsClient;

tests! {
    a_certificate_is_renewed_without_a_drop needs [Program("pebble"), Program("curl")],
    one_line_has_a_certificate_issued_and_kept needs [Program("pebble"), Program("curl")],
    the_old_certificate_serves_until_one_for_new_names_comes needs [Program("pebble"), Program("curl")],
    the_authority_need_not_be_allowed needs [Program("pebble")],
}

pub(super) const OBTAINED: &str = "obtained a certificate for ";
/// Said once by each acmed, when it finds that there is nothing to order.
const CONTENT: &str = " will be renewed at ";

/// The names and contents of the files in a daemon's home.
pub(super) fn home(site: &Site, daemon: &str) -> Vec<(String, String)> {
    let files = fs::read_dir(site.path(&format!("state/{daemon}/files"))).unwrap();
    let read = |file: fs::DirEntry| {
        let text = fs::read_to_string(file.path()).ok()?;
        Some((file.file_name().into_string().unwrap(), text))
    };
    files.flatten().filter_map(read).collect()
}

fn one_line_has_a_certificate_issued_and_kept() {
    let mut pebble = Pebble::new();
    pebble.start();
    let mut site = pebble.site(&["site.test", "www.site.test"]);
    site.service_log().wait_for(OBTAINED);
    let issued = pebble.visit("site.test").unwrap();
    assert_eq!(pebble.visit("www.site.test").unwrap(), issued);
    assert!(pebble.visit("other.test").is_err());

    let mut plain = curl();
    plain.args([
        "--connect-to",
        &format!("::{}", pebble.address(Port::Redirect)),
    ]);
    plain.args(["--write-out", "%{response_code} %{redirect_url}"]);
    assert_has(
        &output(plain.arg("http://site.test/a?b")).unwrap(),
        "308 https://site.test/a?b",
    );

    site.service_log().wait_for(CONTENT);
    site.restart();
    assert_eq!(pebble.visit("site.test").unwrap(), issued);
    site.service_log().wait_for_lines(2, CONTENT);
    site.kill("keyd");
    assert_eq!(pebble.visit("site.test").unwrap(), issued);
    site.stop();
    assert_eq!(pebble.orders(), 1);
    for level in [" WARN acmed", " ERROR acmed", " WARN keyd", " ERROR keyd"] {
        assert_eq!(site.service_log().lines_with(level), [""; 0]);
    }

    let [(name, stored)] = home(&site, "keyd").try_into().unwrap();
    assert!(name.starts_with("acme-site.test-") && stored.contains(&issued));
    // Its first line is much the same in every key.
    let secret = stored.lines().nth(2).unwrap();
    let [(name, account)] = home(&site, "acmed").try_into().unwrap();
    assert!(name.starts_with("account-") && !account.contains(secret));
    assert!(!site.service_log().text().contains(secret));
}

fn the_authority_need_not_be_allowed() {
    let mut pebble = Pebble::new();
    pebble.start();
    let site = pebble.site_with(&(pebble.config(&["site.test"]) + "allow = ['192.0.2.1']\n"));
    site.service_log().wait_for(OBTAINED);
}

fn a_certificate_is_renewed_without_a_drop() {
    let mut pebble = Pebble::new();
    pebble.lifetime = 8;
    pebble.start();
    let site = pebble.site(&["site.test"]);
    site.service_log().wait_for(OBTAINED);
    let config = trusting(&pebble.root());
    let open = || match TlsClient::open(pebble.address(Port::Site), "site.test", &config) {
        // On a busy host so short a certificate can expire.
        Err(error) if error.to_string().contains("expired") => None,
        opened => Some(opened.unwrap()),
    };
    let shown = |client: &mut TlsClient| {
        client.get("/a");
        client.session().peer_certificates().unwrap()[0].clone()
    };
    let mut held = wait_for("a certificate that is good", open);
    let newcomer = || {
        pause(20);
        open().map(|mut client| shown(&mut client))
    };
    let first = shown(&mut held);
    Load::during(
        || drop(newcomer()),
        |_| {
            wait_for("a new certificate", || {
                held.get("/a");
                newcomer().filter(|it| *it != first)
            })
        },
    );
    held.get("/a");
    assert_eq!(pebble.accounts(), 1);
}

fn the_old_certificate_serves_until_one_for_new_names_comes() {
    let mut pebble = Pebble::new();
    pebble.start();
    let site = pebble.site(&["site.test"]);
    site.service_log().wait_for(OBTAINED);
    let old = pebble.visit("site.test").unwrap();

    pebble.process().freeze();
    let config = pebble.config(&["site.test", "new.test"]);
    site.reload(&config);
    assert_eq!(pebble.visit("site.test").unwrap(), old);
    assert!(pebble.visit("new.test").is_err());
    // The try that is under way outlasts its keyd.
    site.admin(&["restart", "keyd"]);
    site.workers("keyd", 1);
    pebble.process().signal(Signal::CONT);

    site.service_log().wait_for_lines(2, OBTAINED);
    let new = pebble.visit("new.test").unwrap();
    assert_eq!(pebble.visit("site.test").unwrap(), new);
    assert_eq!(pebble.orders(), 2);
}
