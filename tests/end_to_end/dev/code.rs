//! Changes that need cargo.

use std::fs;
use std::os::unix::fs::MetadataExt;

use super::project::*;
use crate::harness::{PLAIN, Signal, Site, assert_has, tests, wait_within};

tests! {
    an_edit_swaps_only_what_it_changed_and_an_error_swaps_nothing,
    dependencies_included_files_and_new_services_are_followed,
    a_build_holds_up_no_template_or_command_and_loses_no_change,
    a_new_sql_file_is_built_in_and_a_migration_is_only_reloaded,
    a_build_script_that_writes_a_source_does_not_set_itself_off_for_ever,
    nothing_generated_is_watched_and_reading_wakes_nothing,
}

fn an_edit_swaps_only_what_it_changed_and_an_error_swaps_nothing() {
    let mut site = project(&[PLAIN, ONE, TWO].concat(), &["one", "two"]);
    start(&mut site);
    site.wait_for_output("service.one: first");
    assert_eq!(site.output().matches(BUILT).count(), 1);

    let news = after(&site, &["service.one: second", SWAPPED], || {
        fs::write(site.path(&source("one")), printing("\"second\"")).unwrap();
    });
    assert_has(&news, &format!("dev: {} changed\n", source("one")));
    assert_has(&news, "reloaded: replaced service.one\n");

    let failed = "the build failed; the old version goes on serving";
    let missing = format!("mod extra; {}", printing("extra::WORD"));
    after_saving(&site, &source("one"), &missing, &["error[E0583]", failed]);
    site.wait_for_state("service.a", "running");

    // The cure is a file that cargo has never listed, in a directory that is new.
    let (extra, text) = (
        file_of("one", "src/extra/mod.rs"),
        "pub const WORD: &str = \"third\";",
    );
    after_saving(&site, &extra, text, &["service.one: third", SWAPPED]);

    after_saving(&site, &file_of("two", "Cargo.toml"), "[package", &[failed]);
    let mended = manifest("two", "");
    after_saving(&site, &file_of("two", "Cargo.toml"), &mended, &[SWAPPED]);
    site.stop();
}

fn dependencies_included_files_and_new_services_are_followed() {
    let mut site = project(ONE, &["one"]);
    let elsewhere = Site::new("");
    elsewhere.write("Cargo.toml", &manifest("words", ""));
    elsewhere.write("src/lib.rs", "pub const WORD: &str = 1;");
    let dependency = format!("[dependencies]\nwords.path = {:?}", elsewhere.path(""));
    save(
        &site,
        &file_of("one", "Cargo.toml"),
        &manifest("one", &dependency),
    );
    let both = r#"[words::WORD, include_str!("../../../shared/page.html")].concat()"#;
    save(&site, &source("one"), &printing(both));
    save(&site, "shared/page.html", "1");
    site.spawn(&mut dev(&site));
    site.wait_for_output_within("the build failed; waiting for a change", PATIENCE);

    let word = |word| {
        save(
            &elsewhere,
            "src/lib.rs",
            &format!("pub const WORD: &str = {word:?};"),
        )
    };
    after(&site, &["service.one: a1", "ready on"], || word("a"));
    after(&site, &["service.one: b1", SWAPPED], || word("b"));
    after_saving(
        &site,
        "shared/page.html",
        "2",
        &["service.one: b2", SWAPPED],
    );

    let unknown = ["the workspace has no package `two`", "the build failed"];
    after(&site, &unknown, || configure(&site, &[ONE, TWO].concat()));
    after(&site, &["service.two: first", SWAPPED], || {
        add_package(&site, "two")
    });
    after_saving(&site, &source("two"), &printing("22"), &["service.two: 22"]);
}

fn a_build_holds_up_no_template_or_command_and_loses_no_change() {
    let mut site = project(&[PAGES, ONE, TWO].concat(), &["one", "two"]);
    fit_gate(&site, "one");
    start(&mut site);
    hold_build(&mut site, |site| {
        save(site, &source("one"), &printing("11"))
    });

    save(&site, &source("two"), &printing("22"));
    after_saving(&site, "templates/error.html", "second page", &[PUBLISHED]);
    assert_eq!(error_page(&site), "second page");
    site.admin(&["publish"]);

    // As a linker might have left it.
    let (binary, whole) = (site.path("target/debug/two"), site.path("whole"));
    fs::rename(&binary, &whole).unwrap();
    fs::write(&binary, &fs::read(&whole).unwrap()[..10_000]).unwrap();
    assert_lacks(&site.admin(&["reload"]), "service.two");
    fs::rename(&whole, &binary).unwrap();

    after(&site, &["service.one: 11", "service.two: 22"], || {
        release_build(&site)
    });
}

fn a_new_sql_file_is_built_in_and_a_migration_is_only_reloaded() {
    let database = "[database.main]\nurl = \"sqlite:main.db\"\n\
                    migrations = \"db/migrations\"\nprocedures = \"db/procedures\"\n";
    let mut site = project(&[database, ONE, TWO].concat(), &["one", "two"]);
    // What `procedures!` expands to reads the same.
    save(
        &site,
        &source("one"),
        &printing("env!(\"CASEMATE_SQL_FILES\")"),
    );
    start(&mut site);

    let (file, sql) = (
        "db/procedures/more.sql",
        "-- name: clear :count\nDELETE FROM notes;",
    );
    let added = after_saving(&site, file, sql, &[SWAPPED]);
    let removed = after(&site, &[SWAPPED], || {
        fs::remove_file(site.path(file)).unwrap()
    });
    for news in [added, removed] {
        assert_has(&news, "replaced service.one");
        assert_has(&news, "replaced dbproxy.main");
        assert_lacks(&news, "Compiling two");
    }
    after_saving(
        &site,
        file,
        "-- name: clear :what\n",
        &["more.sql:1", "the reload failed"],
    );
    after_saving(&site, file, sql, &[SWAPPED]);

    // Were it applied while it is empty, its text would come too late.
    let (file, sql) = ("db/migrations/2_more.sql", "CREATE TABLE more (x INTEGER);");
    after_saving(&site, file, "", &[SWAPPED]);
    after_saving(&site, file, "-- To do\n", &[SWAPPED]);
    site.admin(&["reload"]);
    assert_lacks(&after_saving(&site, file, sql, &[SWAPPED]), BUILT);

    let advice = "stop `casemate dev`, remove state/dbproxy.main, and start again";
    let edited = ["edited since it was applied", advice, "the reload failed"];
    after_saving(&site, file, &sql.replace('x', "y"), &edited);
    site.stop();
    site.spawn(&mut dev(&site));
    site.wait_for_output_within("could not start; waiting for a change", PATIENCE);
    assert_has(&site.output(), advice);
    site.launcher().signal(Signal::TERM);
    assert!(site.wait_for_exit().success());
    fs::remove_dir_all(site.path("state/dbproxy.main")).unwrap();
    start(&mut site);
}

fn a_build_script_that_writes_a_source_does_not_set_itself_off_for_ever() {
    let mut site = project(ONE, &["one"]);
    let script = r#"fn main() {
        // So cargo runs it every time.
        println!("cargo::rerun-if-changed=absent");
        std::fs::write("src/made.rs", "\"made\"").unwrap();
    }"#;
    save(&site, &file_of("one", "build.rs"), script);
    save(&site, &source("one"), &printing("include!(\"made.rs\")"));
    site.spawn(&mut dev(&site));
    // The site starts only once no build is wanted. The second shows that the write is an echo.
    wait_within(PATIENCE, "the service", || {
        let output = site.output();
        assert!(output.matches(BUILT).count() <= 3, "it keeps building");
        output.contains("service.one: made").then_some(())
    });
}

fn nothing_generated_is_watched_and_reading_wakes_nothing() {
    // A package at the top, whose failed build has all of its directory watched.
    let mut site = project(&[PAGES, ONE].concat(), &[]);
    site.write("Cargo.toml", &manifest("one", ""));
    site.write("src/main.rs", &printing("1"));
    site.write(".git/HEAD", "");
    start(&mut site);
    after_saving(&site, "src/main.rs", "fn", &["the build failed"]);
    site.launcher().wait_until_idle();

    let listings = fs::read_dir(site.launcher().path("fdinfo"))
        .unwrap()
        .flatten();
    let watches: String = listings
        .flat_map(|own| fs::read_to_string(own.path()))
        .collect();
    let is_watched = |name| {
        let inode = site.path(name).metadata().unwrap().ino();
        watches.contains(&format!(" ino:{inode:x} "))
    };
    assert!(is_watched("src") && is_watched("templates"));
    for name in ["target", "target/debug", "state", "state/logs", ".git"] {
        assert!(!is_watched(name), "{name}");
    }

    let news = after(&site, &[PUBLISHED], || {
        for name in ["src/main.rs", "Cargo.toml", "casemate.toml"] {
            fs::read(site.path(name)).unwrap();
        }
        save(&site, "src/main.rs~", "");
        save(&site, "templates/error.html", "second page");
    });
    assert_has(&news, "dev: templates/error.html changed\n");
    site.launcher().wait_until_idle();
    assert_eq!(site.output().matches("Compiling one").count(), 2);
}
