//! Denied system calls, and the setting that allows one.

use std::fs;

use super::scene::{EACCES, EPERM, Intruder, intruder, text};
use crate::harness::{Site, assert_has, program, tests};

tests! {
    a_denied_call_fails_and_the_log_names_the_setting_that_allows_it,
    starting_a_command_fails_and_the_service_goes_on,
    with_execve_only_its_own_binary_runs needs [Jails],
    no_setting_lets_a_service_with_routes_connect,
}

fn a_denied_call_fails_and_the_log_names_the_setting_that_allows_it() {
    let mut site = Site::start(&intruder("a", ""));
    let (a, process) = (Intruder(&site, "a"), site.member("service.a"));
    assert_has(&a.fails("file.link", &["there", "here"]), EPERM);
    let log = site.service_log();
    log.wait_for("service.a was denied the system call `symlinkat`");
    log.wait_for(r#"add "symlinkat" to `syscalls` under [service.a]"#);
    a.does("random", &[]);
    assert!(!process.has_exited());

    site.configure(&intruder("a", r#"syscalls = ["symlinkat"]"#));
    site.restart();
    let a = Intruder(&site, "a");
    a.does("file.link", &["there", "here"]);
    assert!(a.home().join("here").is_symlink());
}

/// libc blocks every signal while it does this.
fn starting_a_command_fails_and_the_service_goes_on() {
    let site = Site::start(&intruder("a", ""));
    let (a, process) = (Intruder(&site, "a"), site.member("service.a"));
    let binary = a.does("process.binary", &[]);
    assert_has(&a.fails("process.spawn", &[&binary, "--say", "hi"]), EPERM);
    (site.service_log()).wait_for("service.a was denied the system call `clone`");
    a.does("random", &[]);
    assert!(!process.has_exited());
}

fn with_execve_only_its_own_binary_runs() {
    let other = fs::canonicalize(program("test-intruder")).unwrap();
    let lines = format!("syscalls = [\"clone\", \"execve\", \"wait4\"]\npaths = [{other:?}]");
    let site = Site::start(&intruder("a", &lines));
    let a = Intruder(&site, "a");
    let start = |words: &[&str]| a.tries("process.spawn", &[words, &["--say", "hi"]].concat());
    let [binary, loader] = ["process.binary", "process.loader"].map(|what| a.does(what, &[]));
    let success = Ok("exit status: 0".to_owned());
    assert_eq!(start(&[&binary]), success);
    site.service_log().wait_for("PRINT service.a hi");

    // The same program, once as a granted path and once as a file of its own.
    let planted = a.home().join("planted");
    fs::copy(&other, &planted).unwrap();
    for other in [text(&other), "./planted"] {
        assert_has(&start(&[other]).expect_err(other), EACCES);
        assert_ne!(start(&[&loader, other]), success, "{other}");
    }
}

fn no_setting_lets_a_service_with_routes_connect() {
    for call in ["connect", "sendto", "sendmsg", "io_uring_setup", "seccomp"] {
        let site = Site::new(&intruder("a", &format!("syscalls = [{call:?}]")));
        let refusal = site.refusal(&mut site.command());
        assert_has(&refusal, &format!("`{call}` cannot be allowed"));
    }
}
