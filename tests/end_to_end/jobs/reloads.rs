//! A run goes on to its end whatever a reload does, and no other begins beside it.

use super::{DATABASE, EVERY_SECOND, GRANT, Job, MANUAL, job};
use crate::harness::{Site, assert_has, pause, tests};

tests! {
    a_run_outlasts_its_job_and_its_proxy,
    a_run_of_an_old_edition_is_given_the_next_proxy,
    runs_do_not_overlap_whatever_becomes_of_the_job,
    a_run_goes_on_calling_a_service_across_a_reload,
}

fn a_run_outlasts_its_job_and_its_proxy() {
    let brief = "drain_timeout = '1ms'";
    let old = job("j", "notes", "", &[MANUAL, GRANT, brief]);
    let site = Site::start(&format!("{DATABASE}{old}"));
    let (j, proxy) = (Job(&site, "j"), site.member("dbproxy.main"));
    j.set("wait");
    let mut waiting = j.trigger();
    j.wait_for_journal("began");

    // The next proxy does not have the procedure that the run calls.
    let sql = "-- name: total :one\n-- returns: n i64\nSELECT 1 AS n;\n";
    site.write("db/procedures/notes.sql", sql);
    let summary = site.reload(DATABASE);
    assert_has(&summary, "replaced dbproxy.main, removed service.j");
    assert_eq!(j.status()["state"], "running");
    // Past the time that the old proxy would have had to drain.
    pause(6500);
    j.clear("wait");
    assert!(waiting.wait_for_exit().success());
    assert_eq!(j.journal(), "began ended committed");
    assert!(proxy.outlast());
    assert!(!site.admin(&["status"]).contains("service.j"));
    assert!(!site.output().contains("was killed"));
}

fn a_run_of_an_old_edition_is_given_the_next_proxy() {
    let config =
        |version, grant| DATABASE.to_owned() + &job("j", "calls", version, &[MANUAL, grant]);
    let site = Site::start(&config("1", GRANT));
    let j = Job(&site, "j");
    j.set("wait");
    let mut waiting = j.trigger();
    j.wait_for_journal("began1");
    site.reload(&config("2", ""));
    site.kill("dbproxy.main");
    site.wait_for_state("dbproxy.main", "running");

    j.clear("wait");
    assert!(waiting.wait_for_exit().success());
    assert_has(
        &site.admin_refusal(&["trigger", "j"]),
        "may not call `main.note`",
    );
    assert_eq!(j.journal(), "began1 ended1 began2");
}

fn runs_do_not_overlap_whatever_becomes_of_the_job() {
    let site = Site::start(&job("j", "item", "1", &[MANUAL]));
    let j = Job(&site, "j");
    let skips = || site.service_log().lines_with("skips a run").len();
    j.set("wait");
    site.admin(&["trigger", "--no-wait", "j"]);
    j.wait_for_journal("began1");

    site.reload(&job("j", "item", "2", &[EVERY_SECOND]));
    site.admin(&["restart", "j"]);
    site.reload("");
    site.reload(&job("j", "item", "3", &[EVERY_SECOND]));
    site.service_log()
        .wait_for_lines(skips() + 1, "skips a run");
    // Without a schedule, it would start with the reload.
    site.reload(&job("j", "item", "4", &[]));
    assert_eq!(j.status()["processes"].as_array().unwrap().len(), 1);
    j.clear("wait");
    site.wait_for_state("service.j", "finished");
    assert_eq!(j.journal(), "began1 ended1 began4 ended4");

    j.set("wait");
    let mut waiting = j.trigger();
    site.wait_for_state("service.j", "running");
    site.reload("");
    site.admin(&["stop", "j"]);
    assert_eq!(waiting.wait_for_exit().code(), Some(1));
    assert_has(&waiting.output(), "the job was stopped");
}

fn a_run_goes_on_calling_a_service_across_a_reload() {
    let callee = |routes| {
        format!("[service.m]\nbinary = 'bin/test-service'\ninternal_routes = [{routes}]\n")
    };
    let caller = |version| job("j", "asks", version, &[MANUAL, "calls = ['m']"]);
    let (few, more) = (callee("'/in'"), callee("'/in', '/more'"));
    let site = Site::start(&(caller("1") + &few));
    let j = Job(&site, "j");
    for (next, change, journal) in [
        (caller("2") + &more, "replaced switchboard", "began1"),
        (more, "removed switchboard", "began1 ended1 began2"),
    ] {
        j.set("wait");
        let mut waiting = j.trigger();
        j.wait_for_journal(journal);
        assert_has(&site.reload(&next), change);
        j.clear("wait");
        assert!(waiting.wait_for_exit().success(), "{}", waiting.output());
    }
}
