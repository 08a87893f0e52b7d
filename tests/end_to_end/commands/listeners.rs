//! What `reload`, `check`, `status` and `audit` make of a listener's keys.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use crate::harness::{PLAIN, Site, assert_has, get, tests};

tests! {
    a_reload_changes_the_delivery_and_the_rules_of_a_live_listener,
    a_reload_gives_a_live_listener_tls_and_takes_it_away needs [Program("curl")],
    check_puts_linked_certificates_to_keyd_and_starts_no_acmed,
}

const LOCAL: &str = "certificates = [\"local\"]";

fn config(listener: &str) -> String {
    format!("{PLAIN}[[listener]]\naddress = \"127.0.0.1:0\"\n{listener}\n")
}

/// The status of a request over HTTPS, which trusts only the site's local certificate.
#[track_caller]
pub(crate) fn status_over_tls(site: &Site, target: &str) -> String {
    let address = &site.status_of("dispatcher.default")["address"];
    let url = format!("https://{}{target}", address.as_str().unwrap());
    let mut curl = Command::new("curl");
    curl.args(["-qsS", "--noproxy", "*", "-m", "60", "-o", "/dev/null"]);
    curl.args(["-w", "%{http_code}", &url, "--cacert"]);
    let output = curl.arg(site.path("state/keyd/files/local.pem")).output();
    let output = output.unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

fn a_reload_changes_the_delivery_and_the_rules_of_a_live_listener() {
    let site = Site::start(&config(""));
    let dispatcher = site.member("dispatcher.default").pid;
    assert_has(
        &site.admin(&["audit"]),
        "delivery by handoff, because it has no",
    );

    let rule = "[[rule]]\nroutes = [\"/b\"]\ndeny = [\"127.0.0.0/8\"]";
    site.reload(&config(rule));
    let mut client = site.connect();
    client.ask(get("/a")).ok();
    assert_eq!(site.get("/b").status, 403);
    let audit = site.admin(&["audit"]);
    assert_has(&audit, "delivery by relay, because it has rules");
    assert_has(&audit, "rule for /b: deny 127.0.0.0/8");

    site.reload(&config(&format!("delivery = \"handoff\"\n{rule}")));
    client.ask(get("/a")).ok();
    assert_eq!(client.ask(get("/b")).status, 403);
    assert_has(&site.admin(&["audit"]), "it has rules, yet it hands off");

    site.reload(&config(""));
    site.get("/b").ok();
    assert_eq!(site.member("dispatcher.default").pid, dispatcher);
}

fn a_reload_gives_a_live_listener_tls_and_takes_it_away() {
    let site = Site::start(&config(""));
    assert_has(&site.reload(&config(LOCAL)), "added keyd");
    site.workers("dispatcher.default", 1);
    let url = format!("ready on https://{}", site.addresses[0]);
    assert_has(&site.admin(&["status"]), &url);
    assert_eq!(status_over_tls(&site, "/a"), "200");

    assert_has(&site.reload(&config("")), "removed keyd");
    site.workers("dispatcher.default", 1);
    site.get("/a").ok();
}

fn check_puts_linked_certificates_to_keyd_and_starts_no_acmed() {
    let mut site = Site::new(&config(LOCAL));
    site.spawn(&mut site.command());
    site.wait_for_output("ready on https://");
    site.stop();
    fs::create_dir(site.path("live")).unwrap();
    for name in ["local.pem", "local.key"] {
        let made = fs::read_to_string(site.path(&format!("state/keyd/files/{name}")));
        site.write(&format!("archive/{name}"), &made.unwrap());
        symlink(format!("../archive/{name}"), site.path("live").join(name)).unwrap();
    }

    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    site.configure(&config(&format!(
        "certificates = [{{ chain = \"live/local.pem\", key = {{ secret = \"tls\" }} }}]\n\
         acme = [\"a.test\"]\n[secret.tls]\nfile = \"live/local.key\"\n\
         [acme]\ndirectory = \"https://{}/\"\nca = \"live/local.pem\"",
        server.local_addr().unwrap()
    )));
    assert_has(&site.admin(&["check"]), "are valid");
    assert_has(&site.admin(&["audit"]), "the ACME certificate for a.test");
    // Both have exited, so a connection of theirs would be waiting.
    assert!(server.accept().is_err());

    site.write("archive/local.key", "hunter2");
    let refusal = site.admin_refusal(&["check"]);
    assert_has(&refusal, "the certificates did not pass the check");
    assert_has(&refusal, &site.place_of("casemate.toml", "certificates"));
    assert!(!refusal.contains("hunter2"));
    site.admin(&["check", "--offline"]);
}
