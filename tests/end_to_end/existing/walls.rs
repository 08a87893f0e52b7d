//! What a server cannot reach, with root and without.

use std::fs::{self, Permissions};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::{PYTHON, SERVER, python, site_of, start};
use crate::harness::{Need, Signal, Site, assert_has, program, tests, wait_until};

tests! {
    under_root needs [Root, Program("/usr/bin/python3")],
    with_user_namespaces needs [UserNamespaces, Program("/usr/bin/python3")],
    with_no_namespace_and_a_long_path needs [Landlock(1), Program("unshare"), Program("/usr/bin/python3")],
    a_site_under_usr_is_not_shown needs [Root, Program("unshare"), Program("/usr/bin/python3")],
    no_setting_shows_it_the_site_or_a_network needs [Program("/usr/bin/python3")],
}

/// Without Landlock, whose ninth version would also guard the sockets. Only its UID keeps signals in.
fn under_root() {
    let mut site = scene("[jail]\nwaive = [\"landlock\", \"network\", \"pid\"]\n");
    site.run(&mut site.command());
    assert_eq!(site.get("/py/signal").ok(), "-15");
    check(site, "state");
}

fn with_user_namespaces() {
    let mut site = scene("");
    site.run_without_root(&mut site.command());
    check(site, "state");
}

fn with_no_namespace_and_a_long_path() {
    let mut site = scene("write = [\"uploads\"]\n[directory.uploads]\n");
    let state = format!("state/{}", "long".repeat(8));
    // In a user namespace that maps no ID, the kernel lets nobody make another.
    let mut command = Command::new("unshare");
    command.args(Need::UserNamespaces.is_met().then_some("--user"));
    command.arg(program("casemate")).current_dir(site.path(""));
    command.args(["run", "--state-dir", &state]);
    site.run_without_root(&mut command);
    assert_has(&site.output(), "no user namespaces");
    let secrets = &site.member("service.py").environment()["XDG_RUNTIME_DIR"];
    assert_has(secrets, "/service.py/tmp/");
    check(site, &state);
}

fn a_site_under_usr_is_not_shown() {
    let mut site = scene("");
    let within = |site: &Site, place: &str| {
        let script = format!("mount --bind . {place} && cd {place} && exec \"$@\"");
        site.command_through(&["unshare", "--mount", "sh", "-c", &script, "sh"])
    };
    let refusal = site.refusal(&mut within(&site, "/usr/local/share"));
    assert_has(&refusal, "would see /usr/local/share/");

    site.run(&mut within(&site, "/usr/src"));
    let outcomes = outcomes(&site, "/usr/src", "/usr/src/state/logs/service.log");
    assert_eq!(outcomes["granted"], "allowed");
    assert_eq!(outcomes["config"], "ENOENT");
}

fn no_setting_shows_it_the_site_or_a_network() {
    let refusal = |site: Site| site.refusal(&mut site.command());
    let networked = scene("syscalls = [\"socket\"]\n");
    assert_has(&refusal(networked), "`socket` cannot be allowed");

    let neighbour = "[service.other]\nstatic = \"/usr/share\"\nroutes = [\"/\"]\n";
    assert_has(&refusal(scene(neighbour)), "would see /usr/share among");
    let second = python("second", "");
    let site = site_of(&format!(
        "{PYTHON}{second}paths = [\"/usr/share\"]\n{neighbour}"
    ));
    assert_has(&refusal(site), "service.py is shown");
    let site = start(&format!("{PYTHON}paths = [\"/usr/share\"]\n{neighbour}"));
    site.get("/py/version").ok();

    // Another's interpreter is the host's, even by a link such as a virtual environment has.
    site.write("linked/server.py", SERVER);
    symlink("/usr/bin/python3", site.path("linked/python")).unwrap();
    let linked = second
        .replace("/usr/bin/python3", "./python")
        .replace("my app", "linked");
    let by_env = PYTHON.replace(
        "\"/usr/bin/python3\", \"server.py\"",
        "\"/usr/bin/env\", \"python3\", \"server.py\"",
    );
    site.configure(&format!("{by_env}{linked}"));
    site.admin(&["check"]);
}

/// Its program is neither the host's nor under `code`. Only the jail keeps it from writing.
fn scene(more: &str) -> Site {
    let site = site_of("");
    site.write("programs/run", "#!/bin/sh\nexec /usr/bin/python3 \"$@\"\n");
    let program = site.path("programs/run");
    fs::set_permissions(&program, Permissions::from_mode(0o755)).unwrap();
    for file in ["shown/file", "my app/open to all", "programs/other"] {
        site.write(file, "");
        fs::set_permissions(site.path(file), Permissions::from_mode(0o666)).unwrap();
    }
    let service = PYTHON.replace("/usr/bin/python3", program.to_str().unwrap());
    site.configure(&format!("{service}paths = [\"shown\"]\n{more}"));
    site
}

fn outcomes(site: &Site, directory: &str, log: &str) -> Value {
    serde_json::from_str(
        &site
            .get(&format!("/py/walls?site={directory}&log={log}"))
            .ok(),
    )
    .unwrap()
}

fn check(site: Site, state: &str) {
    let log = site.path(state).join("logs/service.log");
    assert!(log.exists() && Path::new("/etc/passwd").exists());
    let directory = site.path("").display().to_string();
    let name = SocketAddr::from_abstract_name(&directory).unwrap();
    let _abstract = UnixListener::bind_addr(&name).unwrap();
    let _socket = UnixListener::bind(site.path("shown/socket")).unwrap();
    fs::set_permissions(site.path("shown/socket"), Permissions::from_mode(0o777)).unwrap();

    let outcomes = outcomes(&site, &directory, log.to_str().unwrap());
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
