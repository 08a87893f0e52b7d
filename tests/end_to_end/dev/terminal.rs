//! What the developer sees, on a real terminal and off it.

use std::io::{PipeWriter, Write};

use super::project::*;
use crate::harness::{PLAIN, Signal, Site, assert_has, tests};

tests! {
    a_terminal_gets_colours_and_one_ctrl_c_stops_cleanly needs [Program("script")],
    closing_the_terminal_stops_the_site_cleanly needs [Program("script")],
    no_color_or_a_file_gets_plain_lines needs [Program("script")],
}

const DEV: &str = "stty tostop; exec bin/casemate dev --state-dir=state";

/// Gives the keyboard.
fn start_on_a_terminal(site: &mut Site, line: &str, no_color: &str) -> PipeWriter {
    let mut command = in_project(site, &["script", "-qfec", line, "/dev/null"]);
    command.envs([
        ("SHELL", "/bin/sh"),
        ("TERM", "xterm"),
        ("NO_COLOR", no_color),
    ]);
    let (keys, keyboard) = std::io::pipe().unwrap();
    site.spawn_with_input(&mut command, keys.into());
    site.wait_until_ready(PATIENCE);
    keyboard
}

fn a_terminal_gets_colours_and_one_ctrl_c_stops_cleanly() {
    let mut site = project(&[PLAIN, ONE].concat(), &["one"]);
    save(&site, &source("one"), &printing("\"\\x1b[2J\""));
    let mut keyboard = start_on_a_terminal(&mut site, DEV, "");

    site.wait_for_output("mservice.one:\x1b[0m \\x1b[2J");
    site.get("/a/page?private");
    let line = site.wait_for_output("mservice.a:\x1b[0m GET /a/page \x1b[32m200\x1b[0m");
    assert!(line.starts_with("\x1b[38;5;"), "{line:?}");

    keyboard.write_all(b"\x03").unwrap();
    site.expect_clean_exit();
}

fn closing_the_terminal_stops_the_site_cleanly() {
    let mut site = project(PLAIN, &[]);
    // The inner shell outlives the terminal, to say how `dev` ended.
    let line = "(trap : HUP; bin/casemate dev --state-dir=state; echo $? > status); true";
    let _keyboard = start_on_a_terminal(&mut site, line, "");
    let family = site.launcher().descendants();
    // Here that is `script`, which holds the terminal's other end.
    site.launcher().signal(Signal::KILL);

    let has_ended = family.iter().all(|own| own.outlast());
    family.iter().for_each(|own| own.signal(Signal::KILL));
    assert!(has_ended);
    assert_eq!(std::fs::read_to_string(site.path("status")).unwrap(), "0\n");
    assert_lacks(&site.service_log().text(), "panicked");
}

fn no_color_or_a_file_gets_plain_lines() {
    let mut site = project(PLAIN, &[]);
    let check = |site: &Site| {
        site.get("/nowhere");
        site.wait_for_output("dispatcher.default: GET /nowhere 404");
        assert_has(&site.output(), "ready on http://127.0.0.1:");
        assert_lacks(&site.output(), "\x1b");
    };
    start(&mut site);
    check(&site);
    site.stop();
    let _keyboard = start_on_a_terminal(&mut site, DEV, "1");
    check(&site);
}
