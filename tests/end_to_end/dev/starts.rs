//! A first start that fails.

use std::net::TcpListener;

use super::project::*;
use crate::harness::{PLAIN, assert_has, tests};

tests! {
    it_waits_for_as_long_as_an_edit_can_help,
    it_exits_when_no_edit_can_help,
    running_out_of_watches_names_the_sysctl needs [UserNamespaces],
}

const WAITING: &str = "; waiting for a change";

fn it_waits_for_as_long_as_an_edit_can_help() {
    let mut site = project("[service", &["one"]);
    save(&site, &source("one"), "fn");
    save(&site, "templates/error.html", "{% if");
    site.spawn(&mut dev(&site));
    site.wait_for_output("the config was refused; waiting for a change");

    let config = [
        PAGES,
        ONE,
        "secrets = [\"key\"]\n[secret.key]\nfile = \"key\"\n",
    ]
    .concat();
    after(&site, &["the build failed", WAITING], || {
        configure(&site, &config)
    });
    let unstarted = "the site could not start; waiting for a change";
    after_saving(
        &site,
        &source("one"),
        &printing("1"),
        &["casemate.toml:", unstarted],
    );
    after(&site, &["error.html:1", unstarted], || {
        site.admin(&["keygen", "token", "key"]);
    });
    save(&site, "templates/error.html", "mended");
    site.wait_until_ready(PATIENCE);
    assert_eq!(error_page(&site), "mended");
    site.stop();
}

fn it_exits_when_no_edit_can_help() {
    let mut site = project(PLAIN, &["one"]);
    assert_has(
        &site.refusal(dev(&site).arg("--config=absent.toml")),
        "absent.toml",
    );
    assert_has(
        &site.refusal(dev(&site).arg("--env=absent")),
        "casemate.absent.toml",
    );

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let listen = format!("--listen={}", taken.local_addr().unwrap());
    assert_has(&site.refusal(dev(&site).arg(listen)), "cannot listen on");

    start(&mut site);
    assert_has(&site.refusal(&mut dev(&site)), "a site is already running");
    site.stop();

    site.configure(ONE);
    let output = site.refusal(dev(&site).env("CARGO", "no-such-cargo"));
    assert_has(&output, "cannot run cargo");
}

fn running_out_of_watches_names_the_sysctl() {
    // Each user namespace has limits of its own.
    let script = "echo 0 > /proc/sys/user/max_inotify_watches && exec \"$@\"";
    let wrapper = [
        "unshare",
        "--user",
        "--map-root-user",
        "sh",
        "-c",
        script,
        "sh",
    ];
    let mut site = project("[service", &[]);
    site.spawn(&mut dev_through(&site, &wrapper));
    site.wait_for_output("sysctl fs.inotify.max_user_watches=");
}
