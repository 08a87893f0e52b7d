//! Signals, and that nothing outlives `dev`.

use super::project::*;
use crate::harness::{PLAIN, Process, Signal, Site, assert_has, tests, wait_until};

tests! {
    signals_work_during_a_build_and_nothing_outlives_either_process,
    a_second_interrupt_reaches_the_launcher,
}

fn signals_work_during_a_build_and_nothing_outlives_either_process() {
    let mut site = project(&[PLAIN, ONE].concat(), &["one"]);
    fit_gate(&site, "one");
    hold_build(&mut site, |site| site.spawn(&mut dev(site)));
    end(&mut site, Some(0), |site| {
        site.launcher().signal(Signal::INT)
    });

    start_and_hold(&mut site, "1");
    end(&mut site, Some(0), Site::stop);

    start_and_hold(&mut site, "11");
    end(&mut site, Some(0), |site| {
        site.launcher().signal(Signal::HUP)
    });
    site.expect_clean_exit();

    start_and_hold(&mut site, "2");
    end(&mut site, None, |site| site.launcher().signal(Signal::KILL));

    start_and_hold(&mut site, "3");
    end(&mut site, Some(1), |site| {
        launcher(site).signal(Signal::KILL)
    });
    assert_has(&site.output(), "the launcher was killed");
}

fn start_and_hold(site: &mut Site, version: &str) {
    release_build(site);
    start(site);
    hold_build(site, |site| save(site, &source("one"), &printing(version)));
}

/// The gate stays shut, so the build script would wait for ever.
#[track_caller]
fn end(site: &mut Site, code: Option<i32>, act: impl FnOnce(&mut Site)) {
    let family = site.launcher().descendants();
    act(site);
    let survivors: Vec<_> = family.iter().filter(|own| !own.outlast()).collect();
    survivors.iter().for_each(|own| own.signal(Signal::KILL));
    assert!(survivors.is_empty());
    assert_eq!(site.wait_for_exit().code(), code);
}

fn a_second_interrupt_reaches_the_launcher() {
    let mut site = project(PLAIN, &[]);
    start(&mut site);
    let launcher = launcher(&site);
    // So that it waits for each in turn.
    launcher.children().iter().for_each(Process::freeze);
    site.launcher().signal(Signal::INT);
    site.wait_for_output("casemate: stopping");

    launcher.freeze();
    site.launcher().signal(Signal::INT);
    wait_until("the launcher to have a signal", || {
        let pending = u64::from_str_radix(&launcher.status("ShdPnd")[0], 16).unwrap();
        pending & (1 << (Signal::TERM.as_raw() - 1)) != 0
    });
    launcher.signal(Signal::CONT);
    assert!(site.wait_for_exit().success());
}
