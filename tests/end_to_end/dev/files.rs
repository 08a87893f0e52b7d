//! Changes that need no cargo.

use std::fs;

use super::project::*;
use crate::harness::{PLAIN, Site, assert_has, tests};

tests! {
    a_template_is_only_published_and_a_broken_one_is_refused,
    the_config_and_its_overlay_are_reloaded,
    a_replaced_static_directory_restarts_its_service,
}

fn a_template_is_only_published_and_a_broken_one_is_refused() {
    let mut site = project(&[PAGES, ONE].concat(), &["one"]);
    start(&mut site);
    assert_eq!(error_page(&site), "first page");

    let refused = ["error.html:2", "the old version goes on serving"];
    after_saving(&site, "templates/error.html", "\n{% if", &refused);
    assert_eq!(error_page(&site), "first page");

    // The broken template holds up the code, and so its fix lets that in.
    after_saving(
        &site,
        &source("one"),
        &printing("11"),
        &["the reload failed"],
    );
    after_saving(
        &site,
        "templates/error.html",
        "mended",
        &["service.one: 11", SWAPPED],
    );
    assert_eq!(error_page(&site), "mended");

    let news = after(&site, &[PUBLISHED], || {
        save(&site, "new/error.html", "{% include 'parts/a.html' %}");
        save(&site, "new/parts/a.html", "a part");
        exchange(&site, "new", "templates");
    });
    assert_eq!(error_page(&site), "a part");
    let later = after_saving(&site, "templates/parts/a.html", "edited", &[PUBLISHED]);
    assert_eq!(error_page(&site), "edited");
    assert_lacks(&(news + &later), BUILT);
}

fn the_config_and_its_overlay_are_reloaded() {
    let mut site = project(&[PLAIN, ONE].concat(), &["one"]);
    site.write("casemate.mine.toml", "");
    site.spawn(dev(&site).arg("--env=mine"));
    site.wait_until_ready(PATIENCE);

    let refused = ["casemate.toml:1", "the config was refused"];
    after(&site, &refused, || configure(&site, "servise = 1\n"));
    let config = [PLAIN, ONE].concat().replace("[service.b]", "[service.c]");
    let news = after(&site, &[SWAPPED], || configure(&site, &config));
    assert_has(&news, "added service.c, removed service.b");

    let overlay = "[service.c]\nworkers = 2\n";
    after_saving(&site, "casemate.mine.toml", overlay, &[SWAPPED]);
    site.workers("service.c", 2);
    assert_eq!(site.output().matches(BUILT).count(), 1);

    let overlay = "[dev]\nprofile = \"release\"\n";
    after_saving(
        &site,
        "casemate.mine.toml",
        overlay,
        &["Finished `release`", SWAPPED],
    );
    site.stop();
    site.spawn(dev(&site).args(["--env=mine", "--profile=dev"]));
    site.wait_for_output_within("Finished `dev`", PATIENCE);
}

fn a_replaced_static_directory_restarts_its_service() {
    let mut site = project(
        "[service.assets]\nstatic = \"web/dist\"\nroutes = [\"/\"]\n",
        &[],
    );
    site.write("web/dist/a.txt", "first");
    start(&mut site);

    for (new, old) in [("new/dist", "web/dist"), ("new", "web")] {
        site.write("new/dist/a.txt", old);
        after(
            &site,
            &["restarted service.assets", "dev: restarted"],
            || {
                exchange(&site, new, old);
            },
        );
        assert_eq!(site.get("/a.txt").ok(), old);
    }
    after(&site, &["dev: restarted"], || {
        site.write("next/a.txt", "again");
        fs::remove_dir_all(site.path("web/dist")).unwrap();
        fs::rename(site.path("next"), site.path("web/dist")).unwrap();
    });
    assert_eq!(site.get("/a.txt").ok(), "again");
}

fn exchange(site: &Site, one: &str, other: &str) {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    renameat_with(
        CWD,
        site.path(one),
        CWD,
        site.path(other),
        RenameFlags::EXCHANGE,
    )
    .unwrap();
}
