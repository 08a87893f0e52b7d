//! What `casemate new` writes and refuses.

use std::os::unix::fs::symlink;

use super::place::Place;
use crate::harness::{assert_has, repository, tests};

tests! {
    it_takes_any_path_even_inside_another_workspace,
    it_takes_a_directory_that_has_only_a_repository,
    a_refusal_leaves_nothing_behind,
    the_sdk_can_be_named,
}

fn it_takes_any_path_even_inside_another_workspace() {
    let place = Place::empty();
    place.write("Cargo.toml", "[workspace]\n");
    let site = r#"mes sites/L'été "<b>" \"#;
    let advice = place.run(&["new", site]);
    assert_has(&advice, r#"cd 'mes sites/L'\''été "<b>" \'"#);
    assert_eq!(place.members(site), ["home"]);
    assert_eq!(place.read("Cargo.toml"), "[workspace]\n");
    place.run(&["check", "--offline", "-c", &format!("{site}/casemate.toml")]);
}

fn it_takes_a_directory_that_has_only_a_repository() {
    let place = Place::empty();
    place.write(".git/HEAD", "kept");
    assert!(!place.run(&["new", "."]).contains("cd "));
    assert_eq!(place.read(".git/HEAD"), "kept");
    assert_has(&place.read(".gitignore"), "*.state/");
    assert_has(&place.read("Cargo.lock"), "name = \"axum\"");
}

fn a_refusal_leaves_nothing_behind() {
    let place = Place::empty();
    place.write("full/.hidden", "kept");
    place.write("file", "kept");
    symlink("nowhere", place.path("link")).unwrap();
    place.refuse(&["new", "full"], "not empty: it has .hidden");
    place.refuse(&["new", "file"], "never overwritten");
    place.refuse(&["new", "file/site"], "never overwritten");
    place.refuse(&["new", "link"], "never overwritten");
    place.refuse(&["new", "a/b:c"], "cargo cannot build in");
    place.refuse(&["new", "a/\x1b[2J"], r"a/\u{1b}[2J");
    place.refuse(&["new", "a/b", "--sdk=full"], "no crate `casemate` in full");
    place.refuse(&["new", "a/b", "--sdk=git@a.test:r"], "ssh://git@HOST/PATH");

    // Within the limit on a path there is room for the first files, and not for the service's.
    let room = 4095 - place.path("").as_os_str().len() - "/db/migrations/1_create_notes.sql".len();
    let deep: String = (1..=room)
        .map(|at| {
            if (room - at) % 200 == 1 && at > 1 {
                '/'
            } else {
                'a'
            }
        })
        .collect();
    place.refuse(&["new", &deep], "cannot write");
}

fn the_sdk_can_be_named() {
    let place = Place::empty();
    symlink(repository(), place.path("checkout")).unwrap();
    let sdk = repository().join("crates/service-sdk").canonicalize();
    let path = format!("{{ path = \"{}\" }}", sdk.unwrap().display());
    for (site, flag, dependency) in [
        ("a", "checkout", &*path),
        ("b", "./checkout/crates/service-sdk/", &path),
        ("c", "https://a.test/r", r#"{ git = "https://a.test/r" }"#),
        (
            "d",
            "ssh://git@a.test/r#v1",
            r#"{ git = "ssh://git@a.test/r", rev = "v1" }"#,
        ),
    ] {
        place.run(&["new", site, "--sdk", flag]);
        let manifest = place.read(&format!("{site}/Cargo.toml"));
        assert_has(&manifest, &format!("\ncasemate = {dependency}\n"));
    }
}
