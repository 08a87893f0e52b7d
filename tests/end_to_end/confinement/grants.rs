//! What every service has, and the host paths, variables and secrets that one can be granted.

use std::fs;

use super::scene::{EROFS, Intruder, intruder, set_mode, text};
use crate::harness::{Site, assert_has, tests};

tests! {
    devices_randomness_and_threads_need_no_grant,
    time_zones_need_no_grant needs [TimeZones],
    granted_paths_can_be_read_and_not_changed needs [Jails],
    a_path_that_overlaps_what_is_private_is_refused,
    a_variable_reaches_only_its_service,
    a_secret_from_a_file_reaches_only_its_service,
    a_secret_from_a_credential_reaches_only_its_service,
}

const SECRET: &str = "swordfish-7f3a";

fn devices_randomness_and_threads_need_no_grant() {
    let mut site = Site::start(&intruder("a", ""));
    let a = Intruder(&site, "a");
    a.does("file.write", &["/dev/null", "gone"]);
    assert_eq!(a.does("file.read", &["/dev/null"]), "");
    assert_eq!(a.does("sample", &["/dev/zero"]), "0");
    for device in ["/dev/random", "/dev/urandom"] {
        assert_ne!(a.does("sample", &[device]), a.does("sample", &[device]));
    }
    assert_ne!(a.does("random", &[]), a.does("random", &[]));
    assert_eq!(a.does("threads", &[]), "true");

    site.stop();
    assert_eq!(site.service_log().lines_with("was denied"), [""; 0]);
}

fn time_zones_need_no_grant() {
    let site = Site::start(&intruder("a", ""));
    let offset = Intruder(&site, "a").does("offset", &["Asia/Tokyo"]);
    assert_eq!(offset, "+0900");
}

fn granted_paths_can_be_read_and_not_changed() {
    let granted = intruder("a", r#"paths = ["assets", "host/motd"]"#);
    let mut site = Site::new(&(granted + &intruder("b", "")));
    let [logo, motd, beside] = ["assets/img/logo", "host/motd", "host/beside"].map(|name| {
        site.write(name, "content");
        // Its mode is not what stops a write.
        set_mode(&site.path(name), 0o666);
        site.path(name)
    });
    set_mode(&site.path("assets"), 0o777);
    site.run(&mut site.command());

    let (a, b) = (Intruder(&site, "a"), Intruder(&site, "b"));
    for file in [text(&logo), text(&motd)] {
        assert_eq!(a.does("file.read", &[file]), "content");
        assert_has(&a.fails("file.append", &[file, "more"]), EROFS);
        a.fails("file.remove", &[file]);
        b.fails("file.read", &[file]);
    }
    assert_eq!(a.does("file.list", &[text(&site.path("assets"))]), "1");
    a.fails("file.write", &[text(&site.path("assets/new")), "new"]);
    a.fails("file.read", &[text(&beside)]);
}

fn a_path_that_overlaps_what_is_private_is_refused() {
    let paths = [
        ".",
        "state",
        "state/logs",
        "link",
        "/proc",
        "/proc/version",
        "keys",
        "keys/key",
    ];
    for path in paths {
        let services =
            intruder("a", &format!("paths = [{path:?}]")) + &intruder("b", r#"secrets = ["key"]"#);
        let site = Site::new(&(services + "[secret.key]\nfile = \"keys/key\"\n"));
        site.write("keys/key", SECRET);
        fs::create_dir_all(site.path("state/logs")).unwrap();
        std::os::unix::fs::symlink("state", site.path("link")).unwrap();
        assert_has(&site.refusal(&mut site.command()), "`paths` cannot have");
    }
}

fn a_variable_reaches_only_its_service() {
    let granted = intruder("a", r#"env = { MODE = "live = on" }"#);
    let site = Site::start(&(granted + &intruder("b", "")));
    assert_eq!(
        Intruder(&site, "a").does("variable", &["MODE"]),
        "live = on"
    );
    Intruder(&site, "b").fails("variable", &["MODE"]);
}

fn a_secret_from_a_file_reaches_only_its_service() {
    check_secret(r#"file = "keys/key""#);
}

fn a_secret_from_a_credential_reaches_only_its_service() {
    check_secret(r#"credential = "key""#);
}

fn check_secret(source: &str) {
    let granted = intruder("a", "secrets = [\"key\"]\nenv = { EARLY_SECRET = \"key\" }");
    let others = intruder("b", "") + "[log]\nlevel = \"trace\"\n";
    let mut site = Site::new(&format!("{granted}{others}[secret.key]\n{source}\n"));
    site.write("keys/key", &format!("{SECRET}\n"));
    site.run((site.command()).env("CREDENTIALS_DIRECTORY", site.path("keys")));

    let (a, b) = (Intruder(&site, "a"), Intruder(&site, "b"));
    assert_eq!(a.does("secret", &["key"]), SECRET);
    assert_eq!(a.does("early-secret", &[]), SECRET);
    let help = r#"add "key" to `secrets` under [service.b]"#;
    assert_has(&b.fails("secret", &["key"]), help);

    let mut shown = Vec::new();
    for process in site.members().values().chain([site.launcher()]) {
        for file in ["cmdline", "environ"] {
            let bytes = fs::read(process.path(file)).unwrap();
            shown.push(String::from_utf8_lossy(&bytes).into_owned());
        }
    }
    for command in ["status", "audit"] {
        shown.extend([site.admin(&[command]), site.admin(&[command, "--json"])]);
    }
    site.stop();
    shown.extend([site.service_log(), site.access_log()].map(|log| log.text()));
    shown.push(site.output());
    let shown = shown.join("\n");
    for trace in ["EARLY_SECRET=key", "secret key", "read Secret(..) early"] {
        assert_has(&shown, trace);
    }
    assert!(!shown.contains(SECRET), "{shown}");
}
