//! Storage that services share.

use std::fs;
use std::os::unix::fs::MetadataExt;

use super::scene::Operator::{self, Ordinary, Tester};
use super::scene::{Intruder, NAMESPACES, intruder, text, waive};
use crate::harness::{Site, assert_has, tests};

tests! {
    as_root_one_service_serves_what_another_wrote needs [Root],
    without_root_one_service_serves_what_another_wrote needs [UserNamespaces],
    without_namespaces_one_service_serves_what_another_wrote needs [Landlock(2)],
    as_root_a_directory_is_kept_at_its_path needs [Root],
    without_root_a_directory_is_kept_at_its_path needs [UserNamespaces],
    a_path_that_holds_other_things_is_refused_and_left_alone,
    a_start_removes_only_the_temporary_directories_of_earlier_processes,
}

const IN_STATE: &str = "state/directory.uploads";
const AT_PATH: &str = r#"path = "kept/uploads""#;

fn as_root_one_service_serves_what_another_wrote() {
    check_sharing(Tester, "", IN_STATE);
}

fn without_root_one_service_serves_what_another_wrote() {
    check_sharing(Ordinary, "", IN_STATE);
}

fn without_namespaces_one_service_serves_what_another_wrote() {
    check_sharing(Ordinary, &waive(&NAMESPACES), IN_STATE);
}

fn as_root_a_directory_is_kept_at_its_path() {
    check_sharing(Tester, AT_PATH, "kept/uploads");
}

fn without_root_a_directory_is_kept_at_its_path() {
    check_sharing(Ordinary, AT_PATH, "kept/uploads");
}

/// `lines` follow the directory's heading.
fn config(lines: &str) -> String {
    let services = [
        intruder("writer", r#"write = ["uploads"]"#),
        intruder("editor", r#"write = ["uploads"]"#),
        intruder("reader", r#"read = ["uploads"]"#),
        intruder("stranger", ""),
    ];
    format!("{}[directory.uploads]\n{lines}\n", services.concat())
}

fn check_sharing(operator: Operator, lines: &str, kept_at: &str) {
    let mut site = operator.start(&config(lines));
    let [writer, editor, reader, stranger] =
        ["writer", "editor", "reader", "stranger"].map(|name| Intruder(&site, name));
    let shared = writer.does("directory", &["uploads"]);
    assert_eq!(reader.does("directory", &["uploads"]), shared);
    let (photo, other) = (format!("{shared}/photo"), format!("{shared}/other"));

    let draft = writer.does("variable", &["TMPDIR"]) + "/draft";
    writer.does("file.write", &[&draft, "a cat"]);
    reader.fails("file.read", &[&draft]);
    editor.fails("file.read", &[&draft]);
    writer.does("file.rename", &[&draft, &photo]);
    let on_host = site.path(kept_at).join("files/photo");
    assert_eq!(on_host.metadata().unwrap().mode() & 0o777, 0o600);
    assert_eq!(reader.does("file.read", &[&photo]), "a cat");
    editor.does("file.write", &[&photo, "a dog"]);

    reader.fails("file.write", &[&photo, "a rat"]);
    reader.fails("file.write", &[&other, "a rat"]);
    reader.fails("file.rename", &[&photo, &other]);
    reader.fails("file.remove", &[&photo]);

    stranger.fails("file.read", &[&photo]);
    stranger.fails("file.read", &[text(&on_host)]);
    let help = r#"add "uploads" to `read` or `write` under [service.stranger]"#;
    assert_has(&stranger.fails("directory", &["uploads"]), help);

    site.stop();
    operator.run(&mut site);
    let reader = Intruder(&site, "reader");
    assert_eq!(reader.does("file.read", &[&photo]), "a dog");
}

fn a_path_that_holds_other_things_is_refused_and_left_alone() {
    let site = Site::new(&config(AT_PATH));
    for file in ["kept/uploads/photo", "kept/uploads/tmp/notes"] {
        site.write(file, "the operator's");
    }
    let refusal = site.refusal(&mut site.command());
    assert_has(&refusal, "kept/uploads already has \"photo\"");
    assert!(site.path("kept/uploads/tmp/notes").exists());
    assert!(!site.path("kept/uploads/files").exists());
}

fn a_start_removes_only_the_temporary_directories_of_earlier_processes() {
    let mut site = Site::new(&config(AT_PATH));
    let [foreign, stale] = ["notes", &"0f".repeat(16)].map(|name| {
        let directory = site.path("kept/uploads/tmp").join(name);
        fs::create_dir_all(&directory).unwrap();
        directory
    });
    site.run(&mut site.command());
    assert!(foreign.exists());
    assert!(!stale.exists());
}
