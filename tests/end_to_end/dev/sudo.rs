//! Root, with the variables that `sudo` sets. The user exists only in the test's mount namespace.

use std::fs;
use std::os::unix::fs::{MetadataExt, lchown, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::project::*;
use crate::harness::{Site, assert_has, program, tests};

tests! {
    cargo_runs_as_the_user_behind_sudo needs [Root, Program("unshare")],
    new_and_add_work_as_the_user_behind_sudo needs [Root, Program("unshare")],
    cargo_does_not_run_for_a_user_that_is_unknown needs [Root],
}

const USER: u32 = 64_322;

const RECORDER: &str = r#"fn main() {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let home = std::env::var("HOME").unwrap();
    std::fs::write(format!("{home}/record"), status).unwrap();
    println!("cargo::rerun-if-changed=build.rs");
}"#;

fn cargo_runs_as_the_user_behind_sudo() {
    let mut site = project(ONE, &["one"]);
    save(&site, &file_of("one", "build.rs"), RECORDER);
    let home = site.path("home");
    give_to_the_user(&site);
    site.spawn(&mut sudo(&site, &["dev", "--state-dir=state"]));
    site.wait_until_ready(PATIENCE);
    after_saving(&site, &source("one"), &printing("11"), &["service.one: 11"]);
    assert_eq!(launcher(&site).status("Uid"), ["0"; 4]);

    let record = fs::read_to_string(home.join("record")).unwrap();
    let ids = format!("\t{USER}").repeat(4);
    assert_has(&record, &format!("Uid:{ids}\nGid:{ids}\n"));
    assert_has(&record, "Groups:\t64322 64323 \n");
    assert_has(&record, "CapPrm:\t0000000000000000\n");
    for path in ["target", "home", "Cargo.lock"]
        .map(|name| tree(&site.path(name)))
        .concat()
    {
        assert_eq!(path.symlink_metadata().unwrap().uid(), USER, "{path:?}");
    }
}

fn new_and_add_work_as_the_user_behind_sudo() {
    let site = project("", &[]);
    fs::remove_file(site.path("Cargo.toml")).unwrap();
    give_to_the_user(&site);
    for arguments in [
        &["new", "blog", "--sdk=https://example.invalid/casemate.git"][..],
        &["add", "about", "--config=blog/casemate.toml"],
    ] {
        // Only the user's own PATH has cargo.
        let output = sudo(&site, arguments).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    assert!(site.path("blog/services/about/src/main.rs").exists());
    for path in tree(&site.path("blog")) {
        let status = path.symlink_metadata().unwrap();
        assert_eq!((status.uid(), status.gid()), (USER, USER), "{path:?}");
    }
}

fn cargo_does_not_run_for_a_user_that_is_unknown() {
    let site = project(ONE, &["one"]);
    for uid in ["64324", "someone", "4294967295"] {
        let output = site.refusal(dev(&site).envs([("SUDO_UID", uid), ("SUDO_GID", "64324")]));
        assert_has(&output, "SUDO_UID is");
        assert!(!site.path("target").exists());
    }
}

fn give_to_the_user(site: &Site) {
    let home = site.path("home");
    let entry = format!("developer:x:{USER}:{USER}::{}:/bin/sh\n", home.display());
    site.write("passwd", &format!("root:x:0:0::/root:/bin/sh\n{entry}"));
    site.write("group", "root:x:0:\nteam:x:64323:developer\n");
    // The real toolchain may be where only root can look.
    fs::create_dir(site.path("toolchain")).unwrap();
    fs::create_dir_all(home.join(".cargo/bin")).unwrap();
    for tool in ["cargo", "rustc"] {
        let original = site.path("toolchain/bin").join(tool);
        symlink(original, home.join(".cargo/bin").join(tool)).unwrap();
    }
    for path in tree(&site.path("")) {
        lchown(path, Some(USER), Some(USER)).unwrap();
    }
}

fn sudo(site: &Site, arguments: &[&str]) -> Command {
    let sysroot = Command::new("rustc")
        .arg("--print=sysroot")
        .output()
        .unwrap();
    let sysroot = String::from_utf8(sysroot.stdout).unwrap();
    let script = "mount --bind passwd /etc/passwd && mount --bind group /etc/group && \
                  mount --bind \"$0\" toolchain && exec \"$@\"";
    let wrapper = ["unshare", "--mount", "sh", "-c", script, sysroot.trim_end()];
    let casemate = program("casemate");
    let words = [&wrapper[..], &[casemate.to_str().unwrap()], arguments].concat();
    let mut command = in_project(site, &words);
    command.env_clear().envs([
        ("PATH", "/usr/sbin:/usr/bin:/sbin:/bin"),
        ("HOME", "/root"),
        ("CARGO_HOME", "/root/.cargo"),
        ("SUDO_UID", &USER.to_string()),
        ("SUDO_GID", &USER.to_string()),
    ]);
    command
}

/// It follows no link.
fn tree(top: &Path) -> Vec<PathBuf> {
    let mut paths = vec![top.to_owned()];
    if top.symlink_metadata().unwrap().is_dir() {
        for entry in fs::read_dir(top).unwrap() {
            paths.extend(tree(&entry.unwrap().path()));
        }
    }
    paths
}
