//! The jail, and what a service is granted in it.

use std::path::Path;

use casemate_config::Layer;

use super::*;

/// Lines added to it are under `[service.a]`, from line 8.
const START: &str = "[[listener]]\naddress = '127.0.0.1:0'\n\
                     [directory.up]\n[secret.key]\nfile = 'key'\n\
                     [service.a]\npackage = 'a'\n";

fn with(lines: &str) -> Result<Config, String> {
    load_with(format!("{START}{lines}"), None)
}

#[test]
fn every_key_is_read() {
    let config = with(
        "routes = ['/']\nread = ['up']\nwrite = ['cache']\npaths = ['/a/b/../c', 'x/../y']\n\
         env = { MODE = 'live' }\nsecrets = ['key']\nsyscalls = ['mincore']\nworkers = 512\n\
         start_timeout = '1s'\nhang_timeout = '2s'\ndrain_timeout = '3s'\n\
         [directory.cache]\npath = '/cache'\n[jail]\nwaive = ['pid']\ncore_files = 100",
    );
    let config = config.unwrap();
    let a = &config.services[0];
    assert_eq!(
        (&*a.read[0], &*a.write[0], &*a.secrets[0]),
        ("up", "cache", "key")
    );
    assert_eq!(a.paths[0].value, Path::new("/a/c"));
    assert_eq!(a.paths[1].value, config.directory.join("y"));
    assert_eq!(
        (&*a.env["MODE"], &*a.syscalls[0].value, a.workers),
        ("live", "mincore", 512)
    );
    let timeouts = [a.start_timeout, a.hang_timeout, a.drain_timeout];
    assert_eq!(timeouts.map(|timeout| timeout.as_secs()), [1, 2, 3]);
    assert_eq!(
        (config.jail.waive, config.jail.core_files),
        (vec![Layer::Pid], 100)
    );
}

#[test]
fn a_mistake_is_shown_at_its_line() {
    for (lines, line, cause, help) in [
        ("read = ['upp']", 8, "no directory `upp`", "`up`?"),
        ("read = ['up']\nwrite = ['up']", 8, "in both", "from `read`"),
        ("secrets = ['other']", 8, "no secret `other`", "`key`"),
        ("paths = ['/a/..']", 8, "root directory", "only the files"),
        ("workers = 2", 8, "without routes", "add `routes`"),
        (
            "routes = ['/']\nworkers = 513",
            9,
            "from 1 to 512",
            "workers = ",
        ),
        ("hang_timeout = 5", 8, "needs a unit", "\"5s\""),
        ("[jail]\nwaive = ['secomp']", 9, "not a layer", "`seccomp`?"),
        (
            "[jail]\ncore_files = 101",
            9,
            "from 0 to 100",
            "core_files = ",
        ),
        ("[secret.b]", 8, "needs `file` or", "credential = "),
        (
            "[secret.b]\nfile = 'b'\ncredential = 'b'",
            10,
            "both",
            "keep",
        ),
        (
            "[secret.b]\ncredential = '../b'",
            9,
            "plain file name",
            "`file`",
        ),
        (
            "[directory.b]\npath = '/b'\n[directory.c]\npath = '/x/../b/c'",
            11,
            "overlap",
            "outside",
        ),
        ("env = { A = 'b' }\nqueue = 0", 9, "from 1", "queue = "),
        (
            "[service.a.env]\nA = 'b'\n[log]\nlevel = 1",
            11,
            "text",
            "level = ",
        ),
    ] {
        assert_refused(with(lines), &format!("site.toml:{line}"), cause, help);
    }
}

#[test]
fn no_error_quotes_the_value_of_a_variable() {
    for (lines, line, cause) in [
        (
            "env = { CASEMATE_X = 'hush' }",
            8,
            "may not set `CASEMATE_X`",
        ),
        ("env.LD_PRELOAD = 'hush'", 8, "may not set `LD_PRELOAD`"),
        (
            "[service.a.env]\nA = 'b'\nTMPDIR = 'hush'",
            10,
            "may not set",
        ),
        ("env = {\nA = 'b',\n1A = 'hush',\n}", 10, "`1A` cannot be"),
        ("env = { 'A=hush' = '' }", 8, "`A=` cannot be"),
        ("env = { '' = 'hush' }", 8, "cannot be"),
        ("env = { A = \"hush\\u0000\" }", 8, "NUL"),
        ("env = { A = ['hush'] }", 8, "must be text"),
        ("env = 'A=hush'", 8, "must be a table"),
        ("env = { A = hush }", 8, "without quotes"),
        ("[service.a.env]\nA = 'hush", 9, "not valid TOML"),
        ("env.A = \"\"\"\n[b]\nhush\\q\"\"\"", 10, "escape"),
        ("environment = { A = 'hush' }", 8, "has no key"),
        (
            "[service]\nb = { queu = 1, env = { A = 'hush' } }",
            9,
            "has no key",
        ),
    ] {
        let message = with(lines).map(drop).unwrap_err();
        assert!(
            message.contains(cause) && !message.contains("hush"),
            "{message}"
        );
        assert!(
            message.contains(&format!("site.toml:{line}\nhelp: ")),
            "{message}"
        );
    }
}
