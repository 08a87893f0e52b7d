//! Stock libraries work unchanged, and a stream ends as it would without the daemon.

use std::io::{Read, Write};
use std::sync::mpsc;
use std::time::Duration;

use casemate_test_databases::Database;
use rustix::net::sockopt::set_socket_linger;

use super::mocks::{self, AUTHORITY};
use super::{assert_nothing_was_denied, connect_to, service};
use crate::harness::{PATIENCE, Site, assert_has, tests};

tests! {
    reqwest_and_lettre_work_with_tls_and_without needs [Jails],
    database_drivers_work on Servers needs [Jails],
    pythons_library_works_under_command needs [Jails, Program("/usr/bin/python3")],
    half_closes_and_resets_pass needs [Jails],
    what_a_job_writes_just_before_it_exits_arrives needs [Jails],
}

const CA: &str = "[egress]\nca = \"authority.pem\"\n";

fn reqwest_and_lettre_work_with_tls_and_without() {
    let mocks = [
        ("api.test:80", mocks::http("plain")),
        ("api.test:443", mocks::https("api.test")),
        ("pay.test:443", mocks::https("pay.test")),
        ("mail.test:465", mocks::smtps("mail.test")),
    ];
    let a = service(
        "a",
        &[
            "api.test:80",
            "API.test.:443",
            "pay.test:443",
            "mail.test:465",
        ],
    );
    let config = format!("{a}workers = 2\n{}", connect_to(&mocks));
    let mut site = Site::new(&format!("{CA}{config}"));
    site.write("authority.pem", &AUTHORITY.pem());
    site.run(&mut site.command());

    let fetch = |url| site.post("/a/fetch", url).ok();
    assert_eq!(fetch("http://api.test/"), "plain");
    // The hosts file does not have this spelling, so the name server answers.
    assert_eq!(fetch("http://api.test./"), "plain");
    assert_eq!(fetch("https://api.test/"), "api.test");
    assert_eq!(fetch("https://pay.test/"), "pay.test");
    assert_eq!(site.post("/a/mail", "mail.test:465").ok(), "250");

    site.reload(&config);
    assert_has(&fetch("https://api.test/"), "failed");
    assert_nothing_was_denied(site);
}

fn database_drivers_work(database: &Database) {
    let (port, engine) = (database.server().port(), database.url());
    let listed = format!("localhost:{port}");
    let allowance = format!("[egress.allow_private]\n\"{listed}\" = [\"127.0.0.1\", \"::1\"]\n");
    let site = Site::start(&(service("a", &[&listed]) + &allowance));
    let (scheme, _) = engine.split_once(':').unwrap();
    let (user, password, name) = (database.user(), database.password(), database.name());
    let password: String = password
        .bytes()
        .map(|byte| format!("%{byte:02x}"))
        .collect();
    let url = format!("{scheme}://{user}:{password}@{listed}/{name}");
    let url = url
        + if scheme == "mysql" {
            "?ssl-mode=required"
        } else {
            ""
        };
    assert_eq!(site.post("/a/query", url).ok(), "answered");
    assert_nothing_was_denied(site);
}

const PYTHON: &str = r#"
import http.server, os, socket, socketserver, urllib.request
class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        socket.getfqdn()
        try:
            text = urllib.request.urlopen("https://" + self.path[4:], timeout=40).read()
        except OSError as error:
            text = str(error).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)
    def log_message(self, *_): pass
socketserver.UnixStreamServer(os.environ["CASEMATE_SOCKET"], Page).serve_forever()
"#;

fn pythons_library_works_under_command() {
    let python = r#"
        [service.py]
        command = ["/usr/bin/python3", "server.py"]
        code = "app"
        routes = ["/py"]
        egress = ["api.test:443"]
    "#;
    let mocks = connect_to(&[("api.test:443", mocks::https("api.test"))]);
    let mut site = Site::new(&format!("{CA}{python}\n{mocks}"));
    site.write("authority.pem", &AUTHORITY.pem());
    site.write("app/server.py", PYTHON);
    site.run(&mut site.command());
    assert_eq!(site.get("/py/api.test").ok(), "api.test");
    assert_has(&site.get("/py/other.test").ok(), "not known");
    site.service_log()
        .wait_for("service.py looked up other.test,");
    site.stop();
    let log = site.service_log().text();
    assert!(
        !log.contains("denied") && log.matches("may not reach").count() == 1,
        "{log}"
    );
}

fn half_closes_and_resets_pass() {
    let count = mocks::serve(|mut stream| {
        let length = stream.read_to_end(&mut Vec::new())?;
        stream.write_all("y".repeat(4 * length).as_bytes())
    });
    let rude = mocks::serve(|mut stream| {
        stream.read_to_end(&mut Vec::new())?;
        stream.write_all(b"half an ans")?;
        Ok(set_socket_linger(&stream, Some(Duration::ZERO))?)
    });
    let mocks = connect_to(&[("count.test:1", count), ("rude.test:1", rude)]);
    let site = Site::start(&(service("a", &["count.test:1", "rude.test:1"]) + &mocks));

    let answer = site.post("/a/exchange/count.test:1", "x".repeat(1 << 20));
    assert!(answer.ok() == "y".repeat(4 << 20));
    assert_has(&site.post("/a/exchange/rude.test:1", "x").ok(), "reset");
    assert_nothing_was_denied(site);
}

fn what_a_job_writes_just_before_it_exits_arrives() {
    let (tell, heard) = mpsc::channel();
    let ear = mocks::serve(move |stream| {
        let _ = tell.send(std::io::read_to_string(stream)?);
        Ok(())
    });
    let job = |name| {
        format!(
            "[service.{name}]\nbinary = 'bin/test-outbound'\n\
             env = {{ SEND_TO = 'ear.test:1' }}\negress = ['ear.test:1']\n"
        )
    };
    let jobs = job("at_start") + &job("on_demand") + "schedule = 'manual'\n";
    let site = Site::start(&(jobs + &connect_to(&[("ear.test:1", ear)])));
    assert_eq!(heard.recv_timeout(PATIENCE).unwrap(), "done");
    site.admin(&["trigger", "on_demand"]);
    assert_eq!(heard.recv_timeout(PATIENCE).unwrap(), "done");
    assert_nothing_was_denied(site);
}
