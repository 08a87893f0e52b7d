//! A site that is also a cargo workspace, and what a developer does to one.

use std::fs;
use std::process::Command;
use std::time::Duration;

use crate::harness::{Process, Site, program, request, wait_within};

/// It covers a few runs of the compiler.
pub(super) const PATIENCE: Duration = Duration::from_secs(180);

pub(super) const SWAPPED: &str = "dev: reloaded in";
pub(super) const PUBLISHED: &str = "dev: published in";
/// How each build that succeeds ends.
pub(super) const BUILT: &str = "Finished `";

pub(super) const ONE: &str = "[service.one]\npackage = \"one\"\n";
pub(super) const TWO: &str = "[service.two]\npackage = \"two\"\n";
pub(super) const PAGES: &str = "[error_pages]\ndefault = \"error.html\"\n";

/// Holds up its package's build for as long as the file `gate` is there.
const GATED: &str = r#"fn main() {
    println!("cargo::rerun-if-changed=src/main.rs");
    while std::path::Path::new("../../gate").exists() {
        std::fs::write("../../waiting", "").unwrap();
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
}"#;

pub(super) fn project(config: &str, packages: &[&str]) -> Site {
    let site = Site::new(config);
    site.write(
        "Cargo.toml",
        "[workspace]\nresolver = \"3\"\nmembers = [\"my crates é/*\"]\n",
    );
    site.write("templates/error.html", "first page");
    packages.iter().for_each(|name| add_package(&site, name));
    site
}

pub(super) fn add_package(site: &Site, name: &str) {
    save(site, &source(name), &printing("\"first\""));
    save(site, &file_of(name, "Cargo.toml"), &manifest(name, ""));
}

pub(super) fn manifest(name: &str, rest: &str) -> String {
    format!("[package]\nname = \"{name}\"\nedition = \"2024\"\n{rest}")
}

pub(super) fn file_of(package: &str, name: &str) -> String {
    format!("my crates é/{package}/{name}")
}

pub(super) fn source(package: &str) -> String {
    file_of(package, "src/main.rs")
}

pub(super) fn printing(expression: &str) -> String {
    format!("fn main() {{ println!(\"{{}}\", {expression}); }}")
}

/// In one step, by a rename, as most editors do it.
pub(super) fn save(site: &Site, name: &str, text: &str) {
    fs::write(site.path(".draft"), text).unwrap();
    fs::create_dir_all(site.path(name).parent().unwrap()).unwrap();
    fs::rename(site.path(".draft"), site.path(name)).unwrap();
}

pub(super) fn configure(site: &Site, config: &str) {
    let listener = "[[listener]]\naddress = \"127.0.0.1:0\"\n";
    save(site, "casemate.toml", &format!("{config}{listener}"));
}

pub(super) fn dev(site: &Site) -> Command {
    dev_through(site, &[])
}

/// As the last arguments of a program that ends by executing them.
pub(super) fn dev_through(site: &Site, wrapper: &[&str]) -> Command {
    let casemate = program("casemate");
    let words = [
        wrapper,
        &[casemate.to_str().unwrap(), "dev", "--state-dir=state"],
    ]
    .concat();
    in_project(site, &words)
}

pub(super) fn in_project(site: &Site, words: &[&str]) -> Command {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).current_dir(site.path(""));
    command.env("CARGO", env!("CARGO"));
    command.env("CARGO_TERM_COLOR", "never");
    for name in ["CARGO_TARGET_DIR", "NO_COLOR", "RUST_BACKTRACE", "SUDO_UID"] {
        command.env_remove(name);
    }
    command
}

#[track_caller]
pub(super) fn start(site: &mut Site) {
    site.spawn(&mut dev(site));
    site.wait_until_ready(PATIENCE);
}

/// What `dev` prints from `edit` on, once that has each of `texts`.
#[track_caller]
pub(super) fn after(site: &Site, texts: &[&str], edit: impl FnOnce()) -> String {
    let before = site.output().len();
    edit();
    wait_within(PATIENCE, &format!("the output {texts:?}"), || {
        let news = site.output().split_off(before);
        texts.iter().all(|text| news.contains(text)).then_some(news)
    })
}

#[track_caller]
pub(super) fn after_saving(site: &Site, name: &str, text: &str, texts: &[&str]) -> String {
    after(site, texts, || save(site, name, text))
}

/// Call it before the start.
pub(super) fn fit_gate(site: &Site, package: &str) {
    save(site, &file_of(package, "build.rs"), GATED);
}

/// Returns once the build that `begin` sets off is held up.
#[track_caller]
pub(super) fn hold_build(site: &mut Site, begin: impl FnOnce(&mut Site)) {
    let _ = fs::remove_file(site.path("waiting"));
    fs::write(site.path("gate"), "").unwrap();
    begin(site);
    wait_within(PATIENCE, "the build script", || {
        site.path("waiting").exists().then_some(())
    });
}

pub(super) fn release_build(site: &Site) {
    fs::remove_file(site.path("gate")).unwrap();
}

/// The harness's "launcher" is the process that it started, which here is `dev`.
#[track_caller]
pub(super) fn launcher(site: &Site) -> Process {
    let pid = site.status()["launcher_pid"].as_u64().unwrap() as u32;
    let mut children = site.launcher().children().into_iter();
    children.find(|child| child.pid == pid).unwrap()
}

#[track_caller]
pub(super) fn error_page(site: &Site) -> String {
    let response = site.ask(request("GET", "/nowhere", &["Accept: text/html"]));
    String::from_utf8(response.body).unwrap()
}

#[track_caller]
pub(super) fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} is in:\n{text}");
}
