//! A first start that fails, and a start afresh.

use std::fs;
use std::net::TcpListener;

use super::project::*;
use crate::harness::{PLAIN, Signal, Site, assert_has, tests};

tests! {
    it_waits_for_as_long_as_an_edit_can_help,
    a_missing_binary_is_waited_for,
    a_site_whose_state_is_removed_starts_afresh,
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

fn a_missing_binary_is_waited_for() {
    let job = |name: &str| format!("[service.{name}]\nbinary = \"out/{name}/job\"\n");
    let mut site = project(&job("early"), &[]);
    let build = |site: &Site, name: &str| {
        let directory = site.path("out").join(name);
        fs::create_dir_all(&directory).unwrap();
        fs::copy("/bin/true", directory.join("job")).unwrap();
    };
    site.spawn(&mut dev(&site));
    site.wait_for_output("the site could not start; waiting for a change");
    build(&site, "early");
    site.wait_until_ready(PATIENCE);

    let both = job("early") + &job("late");
    after(&site, &["the reload failed"], || configure(&site, &both));
    after(&site, &["added service.late"], || build(&site, "late"));
}

fn a_site_whose_state_is_removed_starts_afresh() {
    let mut site = project(&[PLAIN, ONE].concat(), &["one"]);
    start(&mut site);
    site.wait_for_output("service.one: first");
    let old = launcher(&site);
    let afresh = [
        "state was removed; starting afresh",
        "ready on",
        "service.one: 11",
    ];
    after(&site, &afresh, || {
        fs::rename(site.path("state"), site.path("removed")).unwrap();
        fs::remove_dir_all(site.path("removed")).unwrap();
        save(&site, &source("one"), &printing("11"));
    });
    assert!(old.has_exited());
    after_saving(&site, &source("one"), &printing("22"), &["service.one: 22"]);
    site.launcher().signal(Signal::TERM);
    assert!(site.wait_for_exit().success());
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
