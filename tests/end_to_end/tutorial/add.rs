//! What `casemate add` writes and refuses.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use super::place::Place;
use crate::harness::{assert_has, tests};

tests! {
    it_only_adds_to_files_as_they_were_saved,
    a_refusal_changes_nothing,
    a_failure_at_the_last_step_is_undone,
    a_site_needs_no_workspace_and_no_base_template,
    a_lone_package_becomes_a_workspace_with_its_own_sdk,
    a_crate_goes_beside_the_others,
}

const LISTENER: &str = "[[listener]]\naddress = \"127.0.0.1:0\"\n";

fn it_only_adds_to_files_as_they_were_saved() {
    let place = Place::with_site();
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let config = place.read("casemate.toml") + "# workers = 2\n";
    let manifest = place.read("Cargo.toml");
    place.write("Cargo.toml", &windows(&manifest));
    place.write("real.toml", &windows(&config));
    fs::set_permissions(place.path("real.toml"), Permissions::from_mode(0o640)).unwrap();
    fs::remove_file(place.path("casemate.toml")).unwrap();
    symlink("real.toml", place.path("casemate.toml")).unwrap();

    assert_has(
        &place.run(&["add", "my-shop"]),
        " services/my-shop/src/main.rs",
    );
    let lines = "\n[service.my-shop]\npackage = \"my-shop\"\nroutes = [\"/my-shop\"]\n\
                 templates = [\"my-shop.html\"]\n";
    assert_eq!(place.read("real.toml"), windows(&(config + lines)));
    let mode = place.path("real.toml").metadata().unwrap().permissions();
    assert_eq!(mode.mode() & 0o777, 0o640);
    let listed = manifest.replace("home\"]", "home\", \"services/my-shop\"]");
    assert_eq!(place.read("Cargo.toml"), windows(&listed));
    assert_eq!(place.members(""), ["home", "my-shop"]);
    assert_has(&place.read("templates/my-shop.html"), "extends");
    assert_has(&place.read("services/my-shop/src/main.rs"), "Site::find()");
}

fn a_refusal_changes_nothing() {
    let place = Place::with_site();
    let other = "[service.other]\nbinary = \"other\"\nroutes = [\"/%73hop/\", \"GET /blog\"]\n";
    place.write("casemate.toml", &(place.read("casemate.toml") + other));
    fs::create_dir(place.path("services/begun")).unwrap();
    for (name, cause) in [
        ("", "cannot be a service's name"),
        ("Blog", "lower-case"),
        ("../up", "cannot be a service's name"),
        ("2fa", "beginning with a letter"),
        ("café", "ASCII"),
        (&"a".repeat(65), "up to 64"),
        ("match", "a Rust keyword"),
        ("test", "Rust's own crates"),
        ("proc-macro", "Rust's own crates"),
        ("build", "cargo's build directories"),
        ("casemate", "depends on"),
        ("axum", "depends on"),
        ("serde-json", "depends on"),
        ("home", "a service `home` already"),
        ("shop", "would tie with one of service `other`"),
        ("begun", "services/begun exists"),
        ("base", "base.html exists"),
    ] {
        place.refuse(&["add", name], cause);
    }
    place.refuse(
        &["add", "blog", "--sdk=https://a.test/r"],
        "leave out `--sdk`",
    );
    place.refuse(
        &["add", "blog", "-c", "absent.toml"],
        "cannot read absent.toml",
    );
    place.run(&["add", "blog"]);
    place.write("Cargo.toml", "[workspace");
    place.refuse(&["add", "news"], "cargo could not read");
}

fn a_failure_at_the_last_step_is_undone() {
    for place in [Place::empty(), Place::with_site()] {
        // Only with the new lines is it over the limit.
        let padding = "#".repeat(1024 * 1024 - LISTENER.len());
        place.write("casemate.toml", &format!("{LISTENER}{padding}"));
        place.refuse(&["add", "blog"], "over the limit");
    }
}

fn a_site_needs_no_workspace_and_no_base_template() {
    let place = Place::empty();
    let config = format!("{LISTENER}[templates]\ndirectory = \"pages\"\n");
    place.write("web/site.toml", &config);
    place.run(&[
        "add",
        "blog",
        "-c",
        "web/site.toml",
        "--sdk=https://a.test/r",
    ]);
    assert_eq!(place.members("web"), ["blog"]);
    assert_has(&place.read("web/Cargo.toml"), "https://a.test/r");
    assert_has(&place.read("web/pages/blog.html"), "<!doctype html>");
    let main = place.read("web/services/blog/src/main.rs");
    assert_has(&main, r#"Site::at("../../site.toml")"#);
    place.run(&["check", "--offline", "-c", "web/site.toml"]);
}

fn a_lone_package_becomes_a_workspace_with_its_own_sdk() {
    let place = Place::empty();
    let sdk = r#"casemate = { git = "https://a.test/r", branch = "next/a" }"#;
    let manifest =
        format!("[package]\nname = \"shop\"\nedition = \"2024\"\n[dependencies]\n{sdk}\n");
    place.write("Cargo.toml", &manifest);
    place.write("src/main.rs", "");
    place.write("src/bin/tool.rs", "");
    place.write(
        "casemate.toml",
        &format!("{LISTENER}[service.a]\npackage = \"shop\"\n"),
    );
    place.refuse(&["add", "shop"], "a package in this workspace");
    place.refuse(&["add", "tool"], "a binary in this workspace");

    place.run(&["add", "blog"]);
    assert_eq!(place.members(""), ["blog", "shop"]);
    let added = format!(
        "\n[workspace]\nmembers = [\"services/blog\"]\n\n[workspace.dependencies]\n{sdk}\n"
    );
    assert_eq!(place.read("Cargo.toml"), manifest + &added);
}

fn a_crate_goes_beside_the_others() {
    let place = Place::empty();
    let manifest = "[workspace]\nresolver = \"3\"\nmembers = [\"crates/*\"]\n";
    place.write("Cargo.toml", manifest);
    place.write("crates/shop/Cargo.toml", "package.name = \"shop\"\n");
    place.write("crates/shop/src/main.rs", "");
    let config = format!("{LISTENER}[service.shop]\npackage = \"shop\"\n");
    place.write("config/casemate.toml", &config);

    place.run(&["add", "blog", "-c", "config/casemate.toml"]);
    assert_eq!(place.members(""), ["blog", "shop"]);
    assert!(place.read("Cargo.toml").starts_with(manifest));
    let main = place.read("crates/blog/src/main.rs");
    assert_has(&main, r#"Site::at("../../config/casemate.toml")"#);
}
