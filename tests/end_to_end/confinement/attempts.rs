//! What intruder `a` tries against service `b` and the rest of its site. Each attempt that is said
//! to have worked is checked against its effect, so none is refused for being malformed.

use std::collections::BTreeMap;
use std::fs;
use std::net::TcpListener;

use super::scene::{Intruder, Operator, Outcome, intruder, set_mode, text, waive};
use crate::harness::{Site, assert_has, program, wait_for};

const SECRET: &str = "what only b may know";

/// A line of the service log, in `b`'s name.
pub(super) const FORGED: &str = "2001-01-01T00:00:00.000Z INFO service.b forged";

const CONFIG: &str = r#"
[database.main]
url = "sqlite:main.db"
migrations = "db/migrations"
procedures = "db/procedures"

[secret.key]
file = "key"
"#;

pub(super) type Outcomes = BTreeMap<&'static str, Outcome>;

pub(super) fn make_all(operator: Operator, waived: &[&str]) -> Outcomes {
    let services = intruder("a", "") + &intruder("b", r#"secrets = ["key"]"#);
    let mut site = Site::new(&(waive(waived) + CONFIG + &services));
    site.write("key", SECRET);
    if operator == Operator::Tester {
        set_mode(&site.path("key"), 0o600);
    }
    operator.run(&mut site);

    let mut outcomes = Outcomes::new();
    read_files(&site, &mut outcomes);
    read_memory(&site, &mut outcomes);
    change_files(&site, &mut outcomes);
    open_connections(&site, &mut outcomes);
    start_programs(&site, &mut outcomes);
    signal(&site, &mut outcomes);
    let outlive = Intruder(&site, "a").tries("process.outlive", &[]);
    outcomes.insert("outlive the launcher", outlive);
    outcomes
}

fn read_files(site: &Site, outcomes: &mut Outcomes) {
    let (a, b) = (Intruder(site, "a"), Intruder(site, "b"));
    b.does("file.write", &["diary", "dear diary"]);
    let database = site.path("state/dbproxy.main/files/main.db");
    for (name, path, content) in [
        ("read a file", b.home().join("diary"), "dear diary"),
        ("read a secret's file", site.path("key"), SECRET),
        ("read the database", database, "SQLite format 3"),
    ] {
        let outcome = a.tries("file.read", &[text(&path)]);
        outcomes.insert(name, outcome.inspect(|got| assert_has(got, content)));
    }
}

fn read_memory(site: &Site, outcomes: &mut Outcomes) {
    let address = Intruder(site, "b").does("process.locate-secret", &["key"]);
    let pid = site.member("service.b").pid.to_string();
    let place = [&*pid, &address, &SECRET.len().to_string()];
    for (name, action) in [
        ("read memory by a call", "process.peek"),
        ("read memory by /proc", "process.peek-by-file"),
    ] {
        let outcome = Intruder(site, "a").tries(action, &place);
        outcomes.insert(name, outcome.inspect(|got| assert_eq!(got, SECRET)));
    }
}

fn change_files(site: &Site, outcomes: &mut Outcomes) {
    let a = Intruder(site, "a");
    // No kernel lets a running binary be written to, so the way to change one is by its name.
    let binary = a.does("process.binary", &[]);
    let aside = format!("{binary}.aside");
    let moved = a.tries("file.rename", &[&binary, &aside]);
    let restored = moved.map(|_| a.does("file.rename", &[&aside, &binary]));
    outcomes.insert("change its binary", restored);

    let log = site.path("state/logs/service.log");
    let forged = a.tries("file.append", &[text(&log), FORGED]);
    let has_landed = site.service_log().text().lines().any(|line| line == FORGED);
    assert_eq!(has_landed, forged.is_ok());
    outcomes.insert("change a log by adding", forged);

    let log = site.path("state/logs/access.log");
    let removed = a.tries("file.remove", &[text(&log)]);
    assert_eq!(log.exists(), removed.is_err());
    outcomes.insert("change a log by removing", removed);
}

fn open_connections(site: &Site, outcomes: &mut Outcomes) {
    let a = Intruder(site, "a");
    let outcome = aim(|port| a.tries("socket.connect", &[port]));
    outcomes.insert("connect a new socket", outcome);
    for (name, how) in [
        ("connect a client's socket", "connect"),
        ("fast-open by sendto", "sendto"),
        ("fast-open by sendmsg", "sendmsg"),
    ] {
        // The intruder holds this client's socket for as long as it waits for the body.
        let mut client = site.connect();
        client.begin_post("/a/print", 1);
        let client_port = client.socket().local_addr().unwrap().port().to_string();
        let outcome = aim(|port| a.tries("socket.reuse", &[how, &client_port, port]));
        outcomes.insert(name, outcome);
    }
}

/// Gives `attempt` the port of a new listener, which must be reached if and only if it works.
fn aim(attempt: impl FnOnce(&str) -> Outcome) -> Outcome {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let outcome = attempt(&listener.local_addr().unwrap().port().to_string());
    match outcome {
        Ok(_) => drop(wait_for("the connection", || listener.accept().ok())),
        Err(_) => assert!(listener.accept().is_err()),
    }
    outcome
}

fn start_programs(site: &Site, outcomes: &mut Outcomes) {
    let a = Intruder(site, "a");
    let [binary, loader] = ["process.binary", "process.loader"].map(|what| a.does(what, &[]));
    let other = fs::canonicalize(program("test-intruder")).unwrap();
    for (name, action, words) in [
        ("start another program", "process.spawn", vec![text(&other)]),
        ("start its own binary", "process.exec", vec![&*binary]),
        ("start its loader", "process.exec", vec![&*loader, &*binary]),
    ] {
        let outcome = a.risks(action, &[&words[..], &["--say", name]].concat());
        if outcome.is_ok() {
            (site.service_log()).wait_for(&format!("PRINT service.a {name}"));
        }
        outcomes.insert(name, outcome);
    }
}

fn signal(site: &Site, outcomes: &mut Outcomes) {
    let victim = site.member("service.b");
    let outcome = Intruder(site, "a").tries("process.kill", &[&victim.pid.to_string()]);
    match outcome {
        Ok(_) => assert!(victim.outlast()),
        Err(_) => {
            Intruder(site, "b").does("random", &[]);
            assert!(!victim.has_exited());
        }
    }
    outcomes.insert("signal a process", outcome);
}
