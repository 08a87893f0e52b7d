//! HTTPS.
//!
//! - `handshakes`: what is agreed.
//! - `records`: requests and responses in a session.
//! - `keys`: reloads, and a keyd that is down.
//! - `client`: the tests' end.

mod client;
mod handshakes;
mod keys;
mod records;

use std::sync::LazyLock;

use casemate_test_databases::Authority;

pub(crate) use self::client::{TlsClient, offering};
use crate::harness::{PLAIN, Site};

pub(crate) fn tests() -> Vec<libtest_mimic::Trial> {
    let tests = [handshakes::tests(), records::tests(), keys::tests()];
    tests.into_iter().flatten().collect()
}

static AUTHORITY: LazyLock<Authority> = LazyLock::new(Authority::generate);

/// For a listener. [`certify`] writes its files.
pub(crate) const CERTIFICATES: &str =
    r#"certificates = [{ chain = "site.pem", key = { secret = "site" } }]"#;
pub(crate) const SECRET: &str = "[secret.site]\nfile = \"site.key\"\n";

/// Writes `STEM.pem`, which it also gives, `STEM.key` and `authority.pem`.
pub(crate) fn certify(site: &Site, stem: &str, names: &[&str]) -> String {
    let issued = AUTHORITY.issue(names);
    site.write(&format!("{stem}.pem"), &issued.certificate);
    site.write(&format!("{stem}.key"), &issued.private_key);
    site.write("authority.pem", &AUTHORITY.pem());
    issued.certificate
}

/// `more` follows the listener's keys.
pub(crate) fn config(services: &str, more: &str) -> String {
    format!("{services}{SECRET}[[listener]]\naddress = \"127.0.0.1:0\"\n{CERTIFICATES}\n{more}\n")
}

/// Services `a` and `b`, as `site.test`.
#[track_caller]
pub(crate) fn start(more: &str) -> Site {
    start_with(PLAIN, more)
}

#[track_caller]
pub(crate) fn start_with(services: &str, more: &str) -> Site {
    let mut site = Site::new(&config(services, more));
    certify(&site, "site", &["site.test"]);
    site.run(&mut site.command());
    site
}

/// What the test service's `/count/LIMIT` gives.
pub(crate) fn count(limit: u32) -> Vec<u8> {
    (0..limit).flat_map(u32::to_be_bytes).collect()
}
