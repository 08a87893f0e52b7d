//! Without root, and without namespaces.

use super::{assert_nothing_was_denied, connect_to, mocks, service};
use crate::harness::{Site, assert_has, tests};

tests! {
    with_user_namespaces_all_works needs [UserNamespaces],
    without_namespaces_run_refuses_and_dev_says_what_is_off needs [Landlock(4)],
    a_path_cannot_hide_the_jails_hosts_file needs [Jails],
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

fn a_path_cannot_hide_the_jails_hosts_file() {
    let site = Site::new(&(service("a", &["api.test:80"]) + "paths = [\"/etc/hosts\"]\n"));
    assert_has(
        &site.refusal(&mut site.command()),
        "cannot have /etc/hosts in `paths`",
    );
}
