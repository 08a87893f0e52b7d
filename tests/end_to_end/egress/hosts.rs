//! Without root, without namespaces, and with few capabilities.

use super::{assert_nothing_was_denied, connect_to, mocks, service};
use crate::harness::{Site, assert_has, repository, tests};

tests! {
    with_user_namespaces_all_works needs [UserNamespaces],
    without_namespaces_run_refuses_and_dev_says_what_is_off needs [Landlock(4)],
    the_units_capabilities_serve_the_longest_list needs [Root, Program("setpriv")],
    grants_that_would_undo_the_list_are_refused,
}

fn with_user_namespaces_all_works() {
    let mocks = connect_to(&[("api.test:80", mocks::http("plain"))]);
    let mut site = Site::new(&(service("a", &["api.test:80"]) + &mocks));
    site.run_without_root(&mut site.command());
    assert_eq!(site.post("/a/fetch", "http://api.test/").ok(), "plain");
    assert_has(&site.post("/a/hold", "api.test:25").ok(), "refused");
    site.service_log()
        .wait_for("tried to connect to api.test:25");
}

fn without_namespaces_run_refuses_and_dev_says_what_is_off() {
    let (port, other) = (mocks::https("localhost"), mocks::echo());
    let listed = format!("localhost:{port}");
    let base = service("a", &[&listed]) + "[egress]\nca = \"authority.pem\"\n";
    let waiving = |layers| format!("{base}[jail]\nwaive = [{layers}]\n");
    let mut site = Site::new(&waiving("'network'"));
    site.write("authority.pem", &mocks::AUTHORITY.pem());
    assert_has(
        &site.refusal(&mut site.command()),
        "needs a network and a mount namespace",
    );

    site.configure(&(waiving("'network'") + &connect_to(&[(&listed, port)])));
    site.spawn(&mut site.admin_command(&["dev"]));
    site.wait_for_output("`connect_to` needs network and mount namespaces");

    site.configure(&waiving("'mount', 'network'"));
    site.run(&mut site.admin_command(&["dev"]));
    assert_has(&site.output(), "`egress` does not confine service.a");
    assert_has(
        &site.admin(&["audit"]),
        "it can reach any host on the ports",
    );
    assert_eq!(
        site.post("/a/fetch", format!("https://{listed}/")).ok(),
        "localhost"
    );
    assert_has(
        &site.post("/a/hold", format!("localhost:{other}")).ok(),
        "Permission denied",
    );
    assert_nothing_was_denied(site);
}

fn the_units_capabilities_serve_the_longest_list() {
    let unit = std::fs::read_to_string(repository().join("config/casemate.service")).unwrap();
    let lines = unit.lines();
    let sets = lines.filter_map(|line| line.strip_prefix("CapabilityBoundingSet="));
    let names = sets.flat_map(str::split_whitespace);
    let kept: String = names.map(|name| name.replace("CAP_", ",+")).collect();
    let bounded = |site: &Site, less: &str| {
        let set = format!("--bounding-set=-all{}{less}", kept.to_lowercase());
        site.command_through(&["setpriv", &set])
    };
    let (echo, listed) = (mocks::echo(), (0..64).map(|own| format!("n{own}.test:7")));
    let listed: Vec<_> = listed.collect();
    let listed: Vec<_> = listed.iter().map(String::as_str).collect();
    let mocks: Vec<_> = listed.iter().map(|&own| (own, echo)).collect();
    let mut site = Site::new(&(service("a", &listed) + &connect_to(&mocks)));

    site.run(&mut bounded(&site, ""));
    for own in &listed {
        assert_eq!(site.post("/a/hold", own).ok(), "ping");
    }
    assert_has(&site.post("/a/hold", "n9.test:8").ok(), "refused");
    site.service_log().wait_for("tried to connect to n9.test:8");
    site.stop();

    site.run(&mut bounded(&site, ",-net_raw"));
    assert_eq!(site.post("/a/hold", listed[0]).ok(), "ping");
    site.stop();
    site.spawn(&mut bounded(&site, ",-net_admin"));
    site.wait_for_output("give the launcher the capability NET_ADMIN");
}

fn grants_that_would_undo_the_list_are_refused() {
    for (grant, refusal) in [
        (
            "paths = ['/etc/hosts']",
            "cannot have /etc/hosts in `paths`",
        ),
        ("syscalls = ['socket']", "`socket` cannot be allowed"),
    ] {
        let site = Site::new(&(service("a", &["localhost:80"]) + grant));
        assert_has(&site.admin_refusal(&["check"]), refusal);
    }

    let site = Site::new(&(service("a", &["localhost:80"]) + "syscalls = ['setsockopt']"));
    assert_has(&site.admin_refusal(&["check"]), "with routes\n");

    let job = "[service.j]\nbinary = 'bin/test-outbound'\negress = ['localhost:80']\n";
    for name in [
        "io_uring_enter",
        "io_uring_register",
        "io_uring_setup",
        "socket",
        "socketpair",
    ] {
        let site = Site::new(&format!("{job}syscalls = ['{name}']"));
        let refusal = format!("`{name}` cannot be allowed for a service with `egress`");
        assert_has(&site.admin_refusal(&["check"]), &refusal);
    }
}
