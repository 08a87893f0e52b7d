//! A proxy that reaches a server gets that much, and its services get none of it.

use std::fs;

use casemate_test_databases::Database;

use super::scene::{Intruder, entries, intruder, text};
use crate::engines::bank;
use crate::harness::{Process, Site, tests};

tests! {
    over_a_unix_socket_it_has_that_directory_and_no_network on Servers needs [Root],
    over_tcp_it_has_the_network_and_the_resolvers_files on Servers needs [Root],
}

const RESOLVER_FILES: [&str; 4] = ["gai.conf", "host.conf", "hosts", "resolv.conf"];

fn over_a_unix_socket_it_has_that_directory_and_no_network(database: &Database) {
    let (site, proxy) = start_and_check(&bank::local(database), database);
    assert!(!has_hosts_network(&site, &proxy));
    assert_eq!(extra_settings(&site, &proxy), [""; 0]);

    let socket = database.server().socket();
    assert!(sees(&proxy, text(&socket)));
    let planted = proxy.path(&format!("root{}", text(&socket.with_file_name("planted"))));
    let error = fs::write(planted, "").unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::ReadOnlyFilesystem);
}

fn over_tcp_it_has_the_network_and_the_resolvers_files(database: &Database) {
    let (site, proxy) = start_and_check(&bank::over_tls(database), database);
    assert!(has_hosts_network(&site, &proxy));
    let mut expected = RESOLVER_FILES.to_vec();
    expected.retain(|name| sees(site.launcher(), &format!("/etc/{name}")));
    assert_eq!(extra_settings(&site, &proxy), expected);
    assert!(!sees(&proxy, text(&database.server().socket())));
}

/// Checks all that does not depend on how the server is reached.
fn start_and_check(lines: &str, database: &Database) -> (Site, Process) {
    let config = bank::config(lines) + &intruder("b", r#"grants = ["main.total"]"#);
    let site = bank::start(&config);
    site.get("/a/total").ok();
    let audit = site.admin(&["audit"]);
    assert!(audit.contains("dbproxy.main") && !audit.contains(database.password()));

    let (server, mut members) = (database.server(), site.members());
    let proxy = members.remove("dbproxy.main").unwrap();
    assert_ne!(proxy.status("Uid")[1], "0");
    assert_eq!(proxy.status("CapBnd"), ["0000000000000000"]);
    assert_eq!(proxy.status("Seccomp"), ["2"]);
    for entry in ["ns/mnt", "ns/pid", "ns/ipc"] {
        assert!(!shares(site.launcher(), &proxy, entry), "{entry}");
    }
    let (config, authority) = (site.path("casemate.toml"), server.ca_file());
    for path in [
        text(&config),
        text(&authority),
        "/etc/passwd",
        "/proc/self/status",
    ] {
        assert!(sees(site.launcher(), path) && !sees(&proxy, path), "{path}");
    }

    for (name, process) in &members {
        assert!(!has_hosts_network(&site, process), "{name}");
        assert!(!sees(process, text(&server.socket())), "{name}");
    }
    Intruder(&site, "b").fails("socket.connect", &[&server.port().to_string()]);
    (site, proxy)
}

fn sees(process: &Process, path: &str) -> bool {
    let path = process.path(&format!("root{path}"));
    path.symlink_metadata().is_ok()
}

fn shares(one: &Process, other: &Process, entry: &str) -> bool {
    fs::read_link(one.path(entry)).unwrap() == fs::read_link(other.path(entry)).unwrap()
}

fn has_hosts_network(site: &Site, process: &Process) -> bool {
    shares(site.launcher(), process, "ns/net")
}

/// What it has in `/etc` that the logger has not.
fn extra_settings(site: &Site, proxy: &Process) -> Vec<String> {
    let (logger, directory) = (site.member("logger"), proxy.path("root/etc"));
    let paths = directory.exists().then(|| entries(&directory));
    let names = paths
        .iter()
        .flatten()
        .map(|path| path.file_name().unwrap().display().to_string());
    names
        .filter(|name| !sees(&logger, &format!("/etc/{name}")))
        .collect()
}
