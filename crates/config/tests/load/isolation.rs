//! A service's `isolation`.

use crate::{assert_refused, load_with};

const SERVES: &str = "binary = 'b'\nroutes = ['/a']";

/// `isolation` is on line 2. `rest` goes on with the listener's table.
fn site(service: &str, rest: &str) -> String {
    format!(
        "[service.a]\nisolation = 'request'\n{service}\n[[listener]]\naddress = '[::]:80'\n{rest}\n"
    )
}

#[test]
fn it_has_a_pool_unless_an_overlay_turns_it_off() {
    let read = |service: &str, overlay| {
        let config = load_with(site(service, ""), overlay).unwrap();
        let own = &config.services[0];
        let most = own.most_at_work().map(u32::from);
        (own.is_isolated(), own.workers, most)
    };
    assert_eq!(read(SERVES, None), (true, 8, Some(1)));
    let callee = "binary = 'b'\ninternal_routes = ['/a']\nworkers = 3";
    assert_eq!(read(callee, None), (true, 3, Some(1)));
    let off = Some("[service.a]\nisolation = 'service'");
    assert_eq!(read(SERVES, off), (false, 1, None));
}

#[test]
fn what_cannot_be_kept_apart_is_refused_with_its_fix() {
    let with = |line: &str| format!("{SERVES}\n{line}");
    let waive = |layers: &str| format!("[jail]\nwaive = [{layers}]");
    for layers in ["'landlock'", "'mount', 'pid', 'ipc', 'network'"] {
        load_with(site(SERVES, &waive(layers)), None).unwrap();
    }
    let with_call = with("syscalls = ['kill']");
    load_with(site(&with_call, &waive("'landlock'")), None).unwrap();
    for (service, rest, cause, help) in [
        ("static = 'www'\nroutes = ['/a']", "", "static", "remove"),
        (
            "command = ['/bin/server', '{socket}']\nroutes = ['/a']",
            "",
            "`command`",
            "`package`",
        ),
        ("binary = 'b'", "filters = ['a']", "a filter", "remove"),
        ("binary = 'b'", "", "gets no requests", "each run"),
        (&with("concurrency = 2"), "", "`concurrency`", "`workers`"),
        (
            &with("write = ['d']"),
            "[directory.d]",
            "`write`",
            "database",
        ),
        (&with("syscalls = ['keyctl']"), "", "keyring", "`syscalls`"),
        (SERVES, &waive("'seccomp'"), "system calls", "\"seccomp\""),
        (SERVES, &waive("'mount', 'landlock'"), "files", "\"mount\""),
        (&with_call, &waive("'pid'"), "namespace", "`syscalls`"),
    ] {
        let result = load_with(site(service, rest), None);
        assert_refused(result, "site.toml:2", cause, help);
    }
}
