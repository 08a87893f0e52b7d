//! One member's trouble, or a change that goes wrong, leaves the rest of the site able to go on.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use rustix::fs::{CWD, Mode, mkfifoat};

use super::{Obstacle, with_line, with_version};
use crate::harness::{PLAIN, Site, WITH_DATABASE, assert_has, tests, wait_until};

tests! {
    a_service_that_locked_its_own_directory_starts_again,
    a_reload_waits_for_a_changed_job_and_fails_with_it,
    a_new_log_level_replaces_nothing_and_takes_effect,
    a_proxy_restarts_after_a_failed_reload_that_migrated,
    a_fifo_in_place_of_a_log_is_refused,
    a_renamed_directory_is_not_taken_from_its_users needs [Root],
    a_listener_cannot_move_within_its_own_port,
}

fn with_job(outcome: &str) -> String {
    let job =
        format!("[service.job]\nbinary = 'bin/test-quitter'\nenv = {{ JOB = '{outcome}' }}\n");
    with_line(PLAIN, "after = ['job']") + &job
}

fn a_service_that_locked_its_own_directory_starts_again() {
    let site = Site::start(PLAIN);
    fs::set_permissions(
        site.path("state/service.a/files"),
        Permissions::from_mode(0o000),
    )
    .unwrap();
    site.kill("service.a");
    site.wait_for_ok("/a");
}

fn a_reload_waits_for_a_changed_job_and_fails_with_it() {
    let site = Site::start(&with_job("succeed"));
    site.configure(&with_job("fail"));
    assert_has(&site.admin_refusal(&["reload"]), "service.job exited");
    site.kill("service.a");
    site.wait_for_ok("/a");
}

fn a_new_log_level_replaces_nothing_and_takes_effect() {
    let site = Site::start(&with_job("succeed"));
    let said = site.reload(&(with_job("succeed") + "[log]\nlevel = 'debug'\n"));
    assert_has(&said, "no process had to be replaced");
    wait_until("a debug event", || {
        site.post("/a/span", "late").ok();
        fs::read_to_string(site.path("state/logs/service.log"))
            .unwrap()
            .contains("DEBUG service.a")
    });
}

fn a_proxy_restarts_after_a_failed_reload_that_migrated() {
    let site = Site::start(WITH_DATABASE);
    site.write("db/migrations/9_more.sql", "CREATE TABLE more (a);");
    site.configure(&with_version(WITH_DATABASE, 2));
    let _obstacle = Obstacle::new(&site, "fail");
    assert_has(&site.admin_refusal(&["reload"]), "service.a exited");

    site.workers("dbproxy.main", 1);
    site.kill("dbproxy.main");
    site.wait_for_output("migration 9, which is newer");
    site.wait_for_state("dbproxy.main", "running");
}

fn a_fifo_in_place_of_a_log_is_refused() {
    let site = Site::start(PLAIN);
    let log = site.path("state/logs/access.log");
    fs::remove_file(&log).unwrap();
    mkfifoat(CWD, &log, Mode::RWXU).unwrap();
    assert_has(&site.admin_refusal(&["logs", "--reopen"]), "access.log");
    site.get("/a").ok();
}

fn a_renamed_directory_is_not_taken_from_its_users() {
    let config = |name| {
        with_line(PLAIN, &format!("write = ['{name}']"))
            + &format!("[directory.{name}]\npath = 'kept'\n")
    };
    let site = Site::start(&config("old"));
    site.configure(&config("new"));
    assert_has(&site.admin_refusal(&["reload"]), "chown -R");
    site.reload(&config("old"));
}

fn a_listener_cannot_move_within_its_own_port() {
    let site = Site::start(PLAIN);
    let port = site.addresses[0].port();
    site.configure(&format!(
        "{PLAIN}[[listener]]\naddress = '0.0.0.0:{port}'\n"
    ));
    assert_has(
        &site.admin_refusal(&["reload"]),
        "the site itself has this port",
    );
}
