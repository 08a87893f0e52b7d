//! A site that an ordinary user runs. If the tests run as root, they become one for this.

use crate::harness::{MEMBERS, Need, Site, WITH_DATABASE, assert_has, tests};

tests! {
    with_user_namespaces_only_separate_uids_are_off needs [UserNamespaces],
    without_user_namespaces_it_serves_and_says_what_is_off needs [Program("unshare")],
}

const OFF: &str = "warning: this protection is off: ";

fn with_user_namespaces_only_separate_uids_are_off() {
    let mut site = Site::new(WITH_DATABASE);
    site.run_without_root(&mut site.command());
    let warning = site.wait_for_output(OFF);
    assert_has(
        &warning,
        "a UID and GID for each process (not running as root)",
    );
    assert_eq!(site.output().matches(OFF).count(), 1);

    let members = site.members();
    assert!(members.keys().eq(MEMBERS));
    for (name, process) in members {
        assert!(process.path("root/dev/null").exists(), "{name}");
        assert!(!process.path("root/etc/passwd").exists(), "{name}");
        assert_eq!(process.status("CapPrm"), ["0000000000000000"], "{name}");
    }
    check_that_it_works(site);
}

fn without_user_namespaces_it_serves_and_says_what_is_off() {
    // In a user namespace that maps no ID, the kernel lets nobody make another.
    let wrapper: &[&str] = match Need::UserNamespaces.is_met() {
        true => &["unshare", "--user"],
        false => &[],
    };
    let mut site = Site::new(WITH_DATABASE);
    site.run_without_root(&mut site.command_through(wrapper));
    let output = site.output();
    let warnings: String = output.lines().filter(|line| line.contains(OFF)).collect();
    for part in ["no user namespaces", "UID and GID", "root directory"] {
        assert_has(&warnings, part);
    }
    assert!(site.member("service.a").path("root/etc/passwd").exists());
    check_that_it_works(site);
}

fn check_that_it_works(mut site: Site) {
    assert_ne!(site.launcher().status("Uid")[1], "0");
    site.post("/a/notes/1", "one").ok();
    site.kill("service.b");
    assert_eq!(site.wait_for_ok("/b/notes/1"), "one");
    site.stop();
    assert_has(&site.access_log().text(), "GET /b/notes/1");
}
