//! Temporary directories and core files: what the launcher handles after a process has gone.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::scene::Operator::{self, Ordinary, Tester};
use super::scene::{Intruder, entries, intruder, text};
use crate::harness::{Site, tests, wait_until};

tests! {
    each_process_has_a_temporary_directory_of_its_own needs [Jails],
    a_temporary_directory_is_removed_when_the_site_stops,
    without_root_a_temporary_directory_is_removed_whatever_its_modes,
    links_in_a_temporary_directory_are_not_followed,
    a_link_in_place_of_a_core_file_is_not_followed needs [CoreFiles],
    core_files_are_moved_out_of_reach_and_only_the_newest_are_kept needs [CoreFiles],
    no_core_file_is_written_by_default needs [CoreFiles],
}

const MAY_LINK: &str = r#"syscalls = ["symlinkat"]"#;
const KEEP_TWO: &str = "[jail]\ncore_files = 2\n";

fn each_process_has_a_temporary_directory_of_its_own() {
    let site = Site::start(&(intruder("a", "") + &intruder("b", "")));
    let (a, b) = (Intruder(&site, "a"), Intruder(&site, "b"));
    let by_variable = a.does("variable", &["TMPDIR"]) + "/draft";
    a.does("file.write", &[&by_variable, "one"]);
    assert_eq!(a.does("file.read", &["/tmp/draft"]), "one");
    a.does("file.write", &["/tmp/draft", "two"]);
    assert_eq!(a.does("file.read", &[&by_variable]), "two");
    assert_eq!(b.does("file.list", &["/tmp"]), "0");
    b.fails("file.read", &[&by_variable]);

    let old = temporary_directory(&site);
    site.kill("service.a");
    assert_eq!(a.does("file.list", &["/tmp"]), "0");
    wait_until_removed(&old);
}

fn a_temporary_directory_is_removed_when_the_site_stops() {
    let mut site = Site::start(&intruder("a", ""));
    let directory = temporary_directory(&site);
    // Enough that removing them takes longer than the launcher's exit.
    for number in 0..2000 {
        fs::write(directory.join(number.to_string()), "").unwrap();
    }
    site.stop();
    wait_until_removed(&directory);
}

fn without_root_a_temporary_directory_is_removed_whatever_its_modes() {
    let site = Ordinary.start(&intruder("a", ""));
    let a = Intruder(&site, "a");
    let top = a.does("variable", &["TMPDIR"]);
    let inner = format!("{top}/inner");
    a.does("file.make-directory", &[&inner]);
    a.does("file.write", &[&format!("{inner}/file"), "text"]);
    a.does("file.seal", &[&inner]);
    a.does("file.seal", &[&top]);

    let directory = temporary_directory(&site);
    site.kill("service.a");
    wait_until_removed(&directory);
}

fn links_in_a_temporary_directory_are_not_followed() {
    for operator in [Tester, Ordinary] {
        let (site, victim) = start_with_victim(operator, "");
        let (a, directory) = (Intruder(&site, "a"), temporary_directory(&site));
        let inside = a.does("variable", &["TMPDIR"]);
        let parent = victim.path.parent().unwrap();
        a.does("file.link", &[text(&victim.path), &format!("{inside}/one")]);
        a.does("file.link", &[text(parent), &format!("{inside}/all")]);
        victim.assert_is_behind(&directory.join("one"));
        victim.assert_is_behind(&directory.join("all/file"));

        site.kill("service.a");
        wait_until_removed(&directory);
        victim.assert_untouched();
    }
}

fn a_link_in_place_of_a_core_file_is_not_followed() {
    let (site, victim) = start_with_victim(Tester, KEEP_TWO);
    let a = Intruder(&site, "a");
    // It would pass for a core file, were it not for the link.
    let owner = a.home().metadata().unwrap().uid();
    std::os::unix::fs::chown(&victim.path, Some(owner), None).unwrap();
    let victim = Victim::at(victim.path);
    a.does("file.link", &[text(&victim.path), "core"]);
    victim.assert_is_behind(&a.home().join("core"));

    // The kernel would replace the link, so the real one is written elsewhere.
    a.does("file.enter", &[&a.does("variable", &["TMPDIR"])]);
    a.risks("process.crash", &[]).unwrap();
    site.service_log().wait_for("service.a left no core file");
    victim.assert_untouched();
    assert!(entries(&site.path("state/cores")).is_empty());
}

fn core_files_are_moved_out_of_reach_and_only_the_newest_are_kept() {
    let site = Site::start(&(intruder("a", "") + KEEP_TWO));
    let a = Intruder(&site, "a");
    let crash = |_| {
        let pid = site.member("service.a").pid;
        a.risks("process.crash", &[]).unwrap();
        assert_eq!(a.does("file.list", &["."]), "0");
        format!("-service.a-{pid}.core")
    };
    let endings: Vec<_> = (0..3).map(crash).collect();

    let kept = entries(&site.path("state/cores"));
    assert_eq!(kept.len(), 2);
    for (core, ending) in kept.iter().zip(&endings[1..]) {
        assert!(text(core).ends_with(ending), "{core:?}");
        assert!(fs::read(core).unwrap().starts_with(b"\x7fELF"));
        let status = core.metadata().unwrap();
        assert_eq!(status.uid(), rustix::process::geteuid().as_raw());
        assert_eq!(status.mode() & 0o777, 0o400);
        a.fails("file.read", &[text(core)]);
    }
}

fn no_core_file_is_written_by_default() {
    let mut site = Site::new(&intruder("a", ""));
    let allow_cores = ["/bin/sh", "-c", r#"ulimit -c unlimited; exec "$@""#, "sh"];
    site.run(&mut site.command_through(&allow_cores));
    let a = Intruder(&site, "a");
    a.risks("process.crash", &[]).unwrap();
    assert_eq!(a.does("file.list", &["."]), "0");
    assert!(!site.path("state/cores").exists());
}

/// Where the host has that of `a`.
fn temporary_directory(site: &Site) -> PathBuf {
    let [only] = entries(&site.path("state/service.a/tmp"))
        .try_into()
        .unwrap();
    only
}

#[track_caller]
fn wait_until_removed(directory: &Path) {
    wait_until("the directory to be removed", || !directory.exists());
}

fn start_with_victim(operator: Operator, config: &str) -> (Site, Victim) {
    let site = operator.start(&(intruder("a", MAY_LINK) + config));
    site.write("victim/file", Victim::CONTENT);
    // The launcher has the right to harm it.
    let owner = site.path("state").metadata().unwrap().uid();
    for part in ["victim", "victim/file"] {
        std::os::unix::fs::chown(site.path(part), Some(owner), None).unwrap();
    }
    let victim = Victim::at(site.path("victim/file"));
    (site, victim)
}

/// A file of the test's, that a link points at.
struct Victim {
    path: PathBuf,
    owners_and_modes: [(u32, u32); 2],
}

impl Victim {
    const CONTENT: &str = "precious";

    fn at(path: PathBuf) -> Self {
        let statuses = [&path, path.parent().unwrap()].map(|path| path.metadata().unwrap());
        Self {
            owners_and_modes: statuses.map(|status| (status.uid(), status.mode())),
            path,
        }
    }

    /// No setting makes the launcher follow a link, so this shows that there is one to follow.
    #[track_caller]
    fn assert_is_behind(&self, link: &Path) {
        assert_eq!(fs::read_to_string(link).unwrap(), Self::CONTENT);
    }

    #[track_caller]
    fn assert_untouched(&self) {
        self.assert_is_behind(&self.path);
        let now = Self::at(self.path.clone());
        assert_eq!(now.owners_and_modes, self.owners_and_modes);
    }
}
