//! A change that fails says why, and leaves the site as it was.

use std::fs;
use std::net::TcpListener;

use super::{NOBODY, Obstacle, SERVICE_C, replaced_by, with_line, with_version, write_procedure};
use crate::harness::{Site, WITH_DATABASE, assert_has, tests};

tests! {
    a_bad_config_changes_nothing,
    a_binary_that_exits_changes_nothing,
    a_binary_that_never_gets_ready_changes_nothing,
    bad_sql_changes_nothing,
    a_bad_migration_changes_nothing,
    a_busy_port_changes_nothing,
    a_restart_that_fails_changes_nothing,
}

fn start() -> Site {
    let site = Site::start(WITH_DATABASE);
    site.post("/a/notes/1", "kept").ok();
    site
}

/// Each reload also adds a sound service, which must not stay.
#[track_caller]
fn check_reload(site: &Site, config: &str, causes: &[&str]) {
    site.configure(&format!("{config}{SERVICE_C}"));
    check_failure(site, &["reload"], causes);
    assert_eq!(site.get("/c").status, 404);
}

#[track_caller]
fn check_failure(site: &Site, command: &[&str], causes: &[&str]) {
    let programs = || fs::read_dir(site.path("state/programs")).unwrap().count();
    let before = programs();
    let replaced = replaced_by(site, || {
        let message = site.admin_refusal(command);
        causes.iter().for_each(|cause| assert_has(&message, cause));
        assert_eq!(site.get("/a/notes/1").ok(), "kept");
    });
    assert_eq!(replaced, NOBODY);
    assert_eq!(programs(), before);
}

fn a_bad_config_changes_nothing() {
    let site = start();
    let config = with_line(WITH_DATABASE, "wokers = 2");
    check_reload(&site, &config, &["did you mean `workers`?", "toml:8"]);
}

fn a_binary_that_exits_changes_nothing() {
    let site = start();
    let config = WITH_DATABASE.replacen("test-service", "test-quitter", 1);
    let causes = ["service.a exited (exit status: 1)", "giving up"];
    check_reload(&site, &config, &causes);

    site.reload(&with_version(WITH_DATABASE, 2));
    assert_eq!(site.get("/a").field("x-version"), Some("2"));
}

fn a_binary_that_never_gets_ready_changes_nothing() {
    let site = start();
    let _held = Obstacle::new(&site, "hold");
    let config = with_line(&with_version(WITH_DATABASE, 2), "start_timeout = \"1s\"");
    check_reload(&site, &config, &["service.a", "not ready within 1s"]);
}

fn bad_sql_changes_nothing() {
    let site = start();
    write_procedure(&site, "n FROM absent");
    let causes = ["dbproxy.main", "no such table: absent", "more.sql:3"];
    check_reload(&site, WITH_DATABASE, &causes);
}

fn a_bad_migration_changes_nothing() {
    let site = start();
    let migration = "DELETE FROM notes;\nDROP TABLE absent;\n";
    site.write("db/migrations/2_spoil.sql", migration);
    check_reload(&site, WITH_DATABASE, &["migration 2 failed", "2_spoil.sql"]);
}

fn a_busy_port_changes_nothing() {
    let site = start();
    let occupant = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = occupant.local_addr().unwrap();
    let config = format!("{WITH_DATABASE}[[listener]]\naddress = \"{address}\"\n");
    check_reload(&site, &config, &[&format!("cannot listen on {address}")]);
}

fn a_restart_that_fails_changes_nothing() {
    let site = start();
    let _failing = Obstacle::new(&site, "fail");
    check_failure(&site, &["restart", "a"], &["told to fail"]);
}
