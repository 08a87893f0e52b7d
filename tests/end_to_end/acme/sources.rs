//! Keys in each form that openssl writes, mistakes in them, and the local certificate.

use std::fs;
use std::process::Command;

use super::visit::visit;
use crate::harness::{PLAIN, Site, assert_has, tests};

tests! {
    every_kind_of_key_signs_in_both_versions needs [Program("openssl"), Program("curl")],
    check_and_run_name_a_mistake_with_its_place needs [Program("openssl")],
    the_local_certificate_is_trusted_once needs [Program("curl")],
}

const P256: &str = "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256";

fn openssl(site: &Site, words: &str) -> String {
    let mut openssl = Command::new("openssl");
    let output = (openssl.args(words.split(' ')).current_dir(site.path(""))).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Writes `STEM.key`, and `STEM.pem` for the name `STEM.test`.
fn certify(site: &Site, stem: &str, make_key: &str) {
    site.write(&format!("{stem}.key"), &openssl(site, make_key));
    let names = format!("-subj /CN={stem} -addext subjectAltName=DNS:{stem}.test");
    let request = format!("req -x509 -key {stem}.key -days 90 {names}");
    site.write(&format!("{stem}.pem"), &openssl(site, &request));
}

fn config(stems: &[&str]) -> String {
    let (mut secrets, mut listed) = (String::new(), String::new());
    for stem in stems {
        secrets += &format!("[secret.{stem}]\nfile = \"{stem}.key\"\n");
        listed += &format!("{{ chain = \"{stem}.pem\", key = {{ secret = \"{stem}\" }} }},\n");
    }
    format!(
        "{PLAIN}{secrets}[[listener]]\naddress = \"127.0.0.1:0\"\ncertificates = [\n{listed}]\n"
    )
}

fn every_kind_of_key_signs_in_both_versions() {
    let kinds = [
        ("pkcs1", "genrsa -traditional 2048"),
        ("rsa", "pkey -in pkcs1.key"),
        ("sec1", "ecparam -genkey -name secp384r1"),
        ("ecdsa", P256),
        ("ed25519", "genpkey -algorithm ed25519"),
    ];
    let mut site = Site::new(&config(&kinds.map(|(stem, _)| stem)));
    for (stem, make_key) in kinds {
        certify(&site, stem, make_key);
    }
    let read = |name| fs::read_to_string(site.path(name)).unwrap();
    let both = format!("\u{feff}{}{}", read("ecdsa.pem"), read("ecdsa.key"));
    site.write("ecdsa.key", &both.replace('\n', "\r\n"));
    site.run(&mut site.command());
    for (stem, _) in kinds {
        let (name, own) = (format!("{stem}.test"), site.path(&format!("{stem}.pem")));
        for version in [&["--tlsv1.3"][..], &["--tls-max", "1.2"]] {
            let shown = visit(site.addresses[0], &name, Some(&own), version);
            assert!(shown.is_ok(), "{stem} {version:?}: {shown:?}");
        }
    }
}

fn check_and_run_name_a_mistake_with_its_place() {
    let site = Site::new(&config(&["site"]));
    certify(&site, "site", P256);
    let place = site.place_of("casemate.toml", "site.pem");
    let locked = openssl(&site, "ec -in site.key -aes128 -passout pass:word");
    site.write("site.key", &locked);
    let checked = site.admin_refusal(&["check"]);
    for part in ["the key is encrypted", &place, "help: decrypt it"] {
        assert_has(&checked, part);
    }
    site.write("site.key", &openssl(&site, P256));
    let started = site.refusal(&mut site.command());
    for part in ["the key does not fit", &place, "help: use the key"] {
        assert_has(&started, part);
    }
}

fn the_local_certificate_is_trusted_once() {
    let listener = "[[listener]]\naddress = \"127.0.0.1:0\"\ncertificates = [\"local\"]\n";
    let mut site = Site::start(&format!("{PLAIN}{listener}"));
    let text = fs::read_to_string(site.path("state/keyd/files/local.pem")).unwrap();
    assert!(!text.contains("KEY"));
    site.write("trusted.pem", &text);
    site.restart();
    let visit = |name| {
        visit(
            site.addresses[0],
            name,
            Some(&site.path("trusted.pem")),
            &[],
        )
    };
    for name in ["localhost", "127.0.0.1", "[::1]"] {
        visit(name).unwrap();
    }
    assert!(visit("other.test").is_err());
}
