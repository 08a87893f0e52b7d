//! A tree with a mistake is refused, by whichever command meets it.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use super::outages::kill_pubd_and_restart_a_service;
use super::{CONFIG, expect_version, prepare, start, write_version};
use crate::harness::{Site, assert_has, tests};

tests! {
    a_broken_template_is_refused_with_file_and_line_and_the_old_set_stays,
    check_and_the_first_start_show_every_mistake,
    a_file_that_pubd_cannot_read_comes_with_the_fix needs [Root],
    a_link_out_of_the_tree_is_refused,
}

fn spoil(site: &Site) {
    site.write("templates/own.html", "\n\n{% if %}");
    site.write("templates/unused.html", "\n{% include 'bsae.html' %}");
}

#[track_caller]
fn expect_both_mistakes(output: &str) {
    for part in [
        "syntax error",
        "--> templates/own.html:3",
        "--> templates/unused.html:2",
        "did you mean `base.html`?",
    ] {
        assert_has(output, part);
    }
}

fn a_broken_template_is_refused_with_file_and_line_and_the_old_set_stays() {
    let site = start(CONFIG);
    write_version(&site, 2);
    spoil(&site);
    for command in ["publish", "reload"] {
        let refusal = site.admin_refusal(&[command]);
        assert_has(&refusal, "pubd refused the templates");
        expect_both_mistakes(&refusal);
        expect_version(&site, 1);
    }
    kill_pubd_and_restart_a_service(&site);
    expect_version(&site, 1);
    assert_eq!(site.get("/b/page/own.html").ok(), "own");

    site.write("templates/own.html", "mended");
    fs::remove_file(site.path("templates/unused.html")).unwrap();
    site.admin(&["publish"]);
    expect_version(&site, 2);
}

fn check_and_the_first_start_show_every_mistake() {
    let site = prepare(CONFIG);
    site.admin(&["check"]);
    spoil(&site);
    site.configure(&CONFIG.replace("mail/", "mails/"));
    for mut command in [site.admin_command(&["check"]), site.command()] {
        let refusal = site.refusal(&mut command);
        expect_both_mistakes(&refusal);
        assert_has(&refusal, &site.place_of("casemate.toml", "mails/"));
        assert_has(&refusal, "did you mean `mail/`?");
    }
}

fn a_file_that_pubd_cannot_read_comes_with_the_fix() {
    let site = prepare(CONFIG);
    for name in ["templates/own.html", "templates/parts", "templates"] {
        fs::set_permissions(site.path(name), Permissions::from_mode(0o700)).unwrap();
        let refusal = site.admin_refusal(&["check"]);
        assert_has(&refusal, &format!("cannot read {name}: Permission denied"));
        assert_has(&refusal, "chmod -R a+rX");
    }
}

fn a_link_out_of_the_tree_is_refused() {
    let site = prepare(CONFIG);
    symlink("own.html", site.path("templates/inside.html")).unwrap();
    site.admin(&["check"]);
    symlink("../casemate.toml", site.path("templates/mail/out")).unwrap();
    assert_has(&site.admin_refusal(&["check"]), "a link leads out");
}
