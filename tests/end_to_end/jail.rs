//! What the kernel says of each process, through `/proc`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use crate::harness::{MEMBERS, PLAIN, Process, Site, WITH_DATABASE, program, tests};

tests! {
    each_process_has_its_own_uid_and_gid_and_no_groups needs [Root, Program("setpriv")],
    no_process_has_a_capability_in_any_set needs [Root, Program("setpriv")],
    each_process_has_its_own_root_and_namespaces needs [Root],
    uids_outlast_restarts_and_edits_of_the_config needs [Root],
    each_process_has_only_its_own_descriptors,
    the_launchers_environment_reaches_no_process,
    the_service_holds_the_clients_socket_while_it_answers,
    a_binary_that_only_its_owner_can_run_works,
}

/// A site whose launcher was started through `wrapper`, and whose channels have all been used.
fn start_through(wrapper: &[&str]) -> (Site, BTreeMap<String, Process>) {
    let mut site = Site::new(WITH_DATABASE);
    site.run(&mut site.command_through(wrapper));
    site.post("/a/notes/1", "one").ok();
    site.get("/b/notes/1").ok();
    let members = site.members();
    assert!(members.keys().eq(MEMBERS));
    assert_eq!(site.launcher().descendants().len(), MEMBERS.len());
    (site, members)
}

fn each_process_has_its_own_uid_and_gid_and_no_groups() {
    let (site, members) = start_through(&["setpriv", "--groups=4,5"]);
    assert_eq!(site.launcher().status("Groups"), ["4", "5"]);
    for field in ["Uid", "Gid"] {
        let mut taken = BTreeSet::from(["0".to_owned()]);
        for (name, process) in &members {
            // Real, effective, saved and file-system.
            let ids = process.status(field);
            assert!(ids.iter().all(|id| *id == ids[0]), "{name}: {ids:?}");
            assert!(taken.insert(ids[0].clone()), "{name} has {field} {ids:?}");
        }
    }
    for (name, process) in &members {
        assert_eq!(process.status("Groups"), [""; 0], "{name}");
    }
}

fn no_process_has_a_capability_in_any_set() {
    const NONE: [&str; 1] = ["0000000000000000"];
    let (site, members) = start_through(&["setpriv", "--inh-caps=+kill", "--ambient-caps=+kill"]);
    for set in ["CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"] {
        assert_ne!(site.launcher().status(set), NONE, "{set}");
        for (name, process) in &members {
            assert_eq!(process.status(set), NONE, "{set} of {name}");
        }
    }
    for (name, process) in &members {
        assert_eq!(process.status("NoNewPrivs"), ["1"], "{name}");
    }
}

fn each_process_has_its_own_root_and_namespaces() {
    let (site, members) = start_through(&[]);
    for entry in ["root", "ns/mnt", "ns/pid", "ns/net", "ns/ipc"] {
        let identity = |process: &Process| {
            let status = fs::metadata(process.path(entry)).unwrap();
            (status.dev(), status.ino())
        };
        let mut taken = BTreeSet::from([identity(site.launcher())]);
        for (name, process) in &members {
            assert!(taken.insert(identity(process)), "{name} shares {entry}");
        }
    }

    let sees = |process: &Process, path: &str| process.path(&format!("root/{path}")).exists();
    let state = site.path("state");
    for path in [state.to_str().unwrap(), "etc/passwd", "proc/self/status"] {
        assert!(sees(site.launcher(), path));
        for (name, process) in &members {
            assert!(!sees(process, path), "{name} sees {path}");
        }
    }
    for (name, process) in &members {
        let is_proxy = name == "dbproxy.main";
        let database = "jail/home/files/main.db";
        assert_eq!(sees(process, database), is_proxy, "{name}");
    }
}

fn uids_outlast_restarts_and_edits_of_the_config() {
    let uids = |site: &Site| -> BTreeMap<_, _> {
        let members = site.members().into_iter();
        members
            .map(|(name, process)| (name, process.status("Uid")))
            .collect()
    };
    let mut site = Site::start(PLAIN);
    let first = uids(&site);
    site.kill("service.b");
    assert_eq!(uids(&site), first);

    // `new` takes the place of `a`, and a proxy comes before both.
    site.configure(&WITH_DATABASE.replace("service.a", "service.new"));
    site.restart();
    let edited = uids(&site);
    for name in ["logger", "service.b", "dispatcher.default"] {
        assert_eq!(edited[name], first[name], "{name}");
    }
    for name in ["service.new", "dbproxy.main"] {
        assert!(!first.values().any(|uid| *uid == edited[name]), "{name}");
    }

    site.configure(PLAIN);
    site.restart();
    assert_eq!(uids(&site), first);
}

fn each_process_has_only_its_own_descriptors() {
    let leak = r#"exec "$@" <casemate.toml 3<casemate.toml 9<casemate.toml"#;
    let (site, members) = start_through(&["/bin/sh", "-c", leak, "sh"]);
    let stray = site.path("casemate.toml").canonicalize().unwrap();
    assert!(site.launcher().holds(stray.to_str().unwrap()));
    members.values().for_each(Process::wait_until_idle);

    let device = |path: &Path| fs::metadata(path).unwrap().rdev();
    let mut holders: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
    for (name, process) in &members {
        // The name of this one depends on mounts that the process has left behind.
        let input = process.path("fd/0");
        assert_eq!(device(&input), device(Path::new("/dev/null")), "{name}");
        let input = fs::read_link(input).unwrap();
        let others = process.descriptors().into_iter();
        for descriptor in others.filter(|descriptor| input != *descriptor) {
            holders.entry(descriptor).or_default().insert(name);
        }
    }
    let terminal = fs::read_link(site.launcher().path("fd/2")).unwrap();
    let mut listeners = 0;
    for (descriptor, names) in holders {
        let only = |name| names == BTreeSet::from([name]);
        let is_allowed = match descriptor.as_str() {
            "anon_inode:[eventpoll]" | "anon_inode:[eventfd]" => true,
            path if path.contains("/files/main.db") => only("dbproxy.main"),
            path if path.contains("/state/logs/") || terminal == *path => only("logger"),
            // A process's output, which the logger reads.
            pipe if pipe.starts_with("pipe:") => names.len() == 2 && names.contains("logger"),
            socket if socket.starts_with("socket:") && site.launcher().holds(socket) => {
                listeners += 1;
                only("dispatcher.default") || only("monitor")
            }
            // One end of a channel.
            socket if socket.starts_with("socket:") => names.len() == 1,
            _ => false,
        };
        assert!(is_allowed, "{descriptor} is held by {names:?}");
    }
    // The site's, and the admin socket.
    assert_eq!(listeners, 2);
}

fn the_launchers_environment_reaches_no_process() {
    let (site, members) = start_through(&["env", "SITE_SECRET=1", "TZ=UTC"]);
    assert!(site.launcher().environment().contains_key("SITE_SECRET"));
    for (name, process) in &members {
        let mut environment = process.environment();
        assert_eq!(environment.remove("TZ").as_deref(), Some("UTC"));
        for made_by_the_launcher in [
            "CASEMATE_CHILD",
            "CASEMATE_UNMETERED",
            "LD_LIBRARY_PATH",
            "TMPDIR",
        ] {
            environment.remove(made_by_the_launcher);
        }
        assert!(environment.is_empty(), "{name}: {:?}", environment.keys());
    }
}

fn the_service_holds_the_clients_socket_while_it_answers() {
    let (site, members) = start_through(&[]);
    let mut client = site.connect();
    client.begin_post("/b/echo", 2);
    let socket = client.server_socket();
    let holders = members.iter().filter(|(_, process)| process.holds(&socket));
    let holders: Vec<_> = holders.map(|(name, _)| name).collect();
    assert_eq!(holders, ["dispatcher.default", "service.b"]);
    assert!(!site.launcher().holds(&socket));

    // Nothing is relayed: the answer comes while the dispatcher is stopped.
    members["dispatcher.default"].freeze();
    assert_eq!(client.ask("hi").ok(), "hi");
}

fn a_binary_that_only_its_owner_can_run_works() {
    let mut site = Site::new(&PLAIN.replace("bin/test-service", "private/service"));
    fs::create_dir(site.path("private")).unwrap();
    fs::copy(program("test-service"), site.path("private/service")).unwrap();
    for path in ["private/service", "private"] {
        fs::set_permissions(site.path(path), Permissions::from_mode(0o700)).unwrap();
    }
    site.run(&mut site.command());
    assert_eq!(site.get("/a").ok(), "GET /a");
}
