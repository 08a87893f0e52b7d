//! What a server cannot reach, with root and without.

use std::fs::{self, Permissions};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::process::Command;

use serde_json::Value;

use super::{PYTHON, site_of};
use crate::harness::{Need, Signal, Site, assert_has, program, tests, wait_until};

tests! {
    under_root needs [Root, Program("/usr/bin/python3")],
    with_user_namespaces needs [UserNamespaces, Program("/usr/bin/python3")],
    with_no_namespace_and_a_long_path needs [Landlock(1), Program("unshare"), Program("/usr/bin/python3")],
    a_site_under_usr_is_not_shown needs [Root, Program("unshare"), Program("/usr/bin/python3")],
    no_setting_gives_it_a_network needs [Program("/usr/bin/python3")],
}

/// Without Landlock, whose ninth version would also guard the sockets.
fn under_root() {
    let mut site = scene("[jail]\nwaive = [\"landlock\", \"network\"]\n");
    site.run(&mut site.command());
    check(site);
}

fn with_user_namespaces() {
    let mut site = scene("");
    site.run_without_root(&mut site.command());
    check(site);
}

fn with_no_namespace_and_a_long_path() {
    let mut site = scene("");
    // In a user namespace that maps no ID, the kernel lets nobody make another.
    let mut command = Command::new("unshare");
    command.args(Need::UserNamespaces.is_met().then_some("--user"));
    command.arg(program("casemate")).current_dir(site.path(""));
    command.args(["run", &format!("--state-dir=state/{}", "long".repeat(8))]);
    site.run_without_root(&mut command);
    assert_has(&site.output(), "no user namespaces");
    check(site);
}

fn a_site_under_usr_is_not_shown() {
    let mut site = scene("");
    let within = |site: &Site, place: &str| {
        let script = format!("mount --bind . {place} && cd {place} && exec \"$@\"");
        site.command_through(&["unshare", "--mount", "sh", "-c", &script, "sh"])
    };
    let refusal = site.refusal(&mut within(&site, "/usr/local/share"));
    assert_has(
        &refusal,
        "runs programs from /usr/local/share, and would see",
    );

    site.run(&mut within(&site, "/usr/src"));
    let outcomes = outcomes(&site, "/usr/src");
    assert_eq!(outcomes["granted"], "allowed");
    assert_eq!(outcomes["config"], "ENOENT");
}

fn no_setting_gives_it_a_network() {
    let site = scene("syscalls = [\"socket\"]\n");
    assert_has(
        &site.refusal(&mut site.command()),
        "`socket` cannot be allowed",
    );
}

fn scene(more: &str) -> Site {
    let site = site_of(&format!("{PYTHON}paths = [\"shown\"]\n{more}"));
    site.write("shown/file", "");
    site
}

fn outcomes(site: &Site, directory: &str) -> Value {
    serde_json::from_str(&site.get(&format!("/py/walls?site={directory}")).ok()).unwrap()
}

fn check(site: Site) {
    let directory = site.path("").display().to_string();
    let name = SocketAddr::from_abstract_name(&directory).unwrap();
    let _abstract = UnixListener::bind_addr(&name).unwrap();
    let _socket = UnixListener::bind(site.path("shown/socket")).unwrap();
    fs::set_permissions(site.path("shown/socket"), Permissions::from_mode(0o777)).unwrap();

    let outcomes = outcomes(&site, &directory);
    assert!((1..=16_384).contains(&outcomes["processes"].as_i64().unwrap()));
    for (attempt, outcome) in outcomes.as_object().unwrap() {
        assert_eq!(outcome == "allowed", attempt == "granted", "{outcomes}");
    }

    // Whatever the server starts has none of the adapter's channels, and ends with the adapter.
    assert_eq!(site.get("/py/start").ok(), "b\n");
    let adapter = site.member("service.py");
    let mut channels = adapter.descriptors();
    channels.retain(|descriptor| descriptor.starts_with("socket:"));
    assert!(channels.len() >= 3);
    let started = adapter.descendants();
    assert_eq!(started.len(), 2);
    for process in &started {
        assert!(!channels.iter().any(|channel| process.holds(channel)));
    }
    adapter.signal(Signal::KILL);
    wait_until("all that it started to end", || {
        started.iter().all(|process| process.has_exited())
    });
    site.successor("service.py", &adapter);
    assert_eq!(site.wait_for_ok("/py/version"), "one");
}
