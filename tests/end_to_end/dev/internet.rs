//! HTTPS, and services that are existing servers.

use std::net::TcpListener;
use std::process::Command;

use super::project::*;
use crate::accounts::succeed;
use crate::commands::status_over_tls;
use crate::harness::{PLAIN, assert_has, request, tests};

tests! {
    https_is_a_flag_and_acme_gives_way_to_the_local_certificate needs [Program("curl")],
    the_cookie_is_one_that_any_browser_keeps_until_there_is_https needs [Program("curl")],
    a_change_under_code_restarts_its_server needs [Program("python3")],
}

const SERVER: &str = r#"
import http.server, socketserver, sys
class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", str(len(TEXT)))
        self.end_headers()
        self.wfile.write(TEXT)
    def log_message(self, *_): pass
TEXT = open("pages/text", "rb").read()
socketserver.UnixStreamServer(sys.argv[1], Page).serve_forever()
"#;

fn https_is_a_flag_and_acme_gives_way_to_the_local_certificate() {
    let listener = format!("{PLAIN}[[listener]]\naddress = \"127.0.0.1:0\"\n");
    let mut site = project(&format!("{listener}delivery = \"handoff\"\n"), &[]);
    site.spawn(dev(&site).arg("--https"));
    site.wait_for_output_within("ready on https://", PATIENCE);
    assert_has(&site.output(), "certificate is state/keyd/files/local.pem");
    assert_eq!(status_over_tls(&site, "/a"), "200");
    site.stop();

    // Where an acmed would go, if there were one. `status` lists it even before it starts.
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let directory = format!("https://{}/", server.local_addr().unwrap());
    site.configure(&format!(
        "{listener}acme = [\"a.test\"]\n[acme]\ndirectory = \"{directory}\"\n"
    ));
    site.spawn(&mut dev(&site));
    site.wait_for_output_within("ready on https://", PATIENCE);
    assert_eq!(status_over_tls(&site, "/a"), "200");
    assert_lacks(&site.admin(&["status"]), "acmed");

    let config = format!("{listener}[dev]\nhttps = true\n");
    after_saving(&site, "casemate.toml", &config, &[SWAPPED]);
    assert_eq!(status_over_tls(&site, "/a"), "200");
}

fn the_cookie_is_one_that_any_browser_keeps_until_there_is_https() {
    let config = "[identity]\nissuer = 'login'\nclaims = { org = 'i64', role = 'text?' }\n\
                  [service.login]\nbinary = 'bin/test-accounts'\nroutes = ['/']\n";
    let mut site = project(config, &[]);
    start(&mut site);
    let response = site.ask(request("POST", "/a/sign/7", &[]));
    let cookie = response.field("set-cookie").unwrap();
    assert!(cookie.starts_with("identity=ey"));
    assert_lacks(cookie, "; Secure");
    let cookie = format!("Cookie: identity={}", response.ok());
    assert_has(&site.ask(request("GET", "/a/me", &[&cookie])).ok(), "7 of");
    site.stop();

    site.spawn(dev(&site).arg("--https"));
    let ready = site.wait_for_output_within("ready on https://", PATIENCE);
    let url = format!("{}/a/sign/7", ready.rsplit(' ').next().unwrap());
    let head = succeed(Command::new("curl").args(["-skiX", "POST", "--noproxy", "*", &url]));
    assert_has(&head, "set-cookie: __Host-identity=ey");
    assert_has(&head, "; Secure");
}

fn a_change_under_code_restarts_its_server() {
    let config = "[service.old]\ncommand = [\"/usr/bin/env\", \"python3\", \"app.py\", \"{socket}\"]\n\
                  code = \"old app\"\nroutes = [\"/\"]\n";
    let mut site = project(config, &[]);
    site.write("old app/app.py", SERVER);
    site.write("old app/pages/text", "first");
    start(&mut site);
    assert_eq!(site.wait_for_ok("/"), "first");

    after(&site, &["restarted service.old", "dev: restarted"], || {
        site.write("new/text", "second");
        std::fs::rename(site.path("new/text"), site.path("old app/pages/text")).unwrap();
    });
    assert_eq!(site.get("/").ok(), "second");
}
