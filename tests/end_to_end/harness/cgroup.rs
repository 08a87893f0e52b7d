//! Cgroups of v1, where they are usually mounted. On v2 a site can have limits only if it is alone in
//! its cgroup, which no test's is, so tests/deploy/qemu covers that.

use std::fs;
use std::path::PathBuf;

use rustix::fs::{Access, access};

use super::Process;

const CONTROLLERS: [&str; 4] = ["cpu", "cpuacct", "memory", "pids"];

fn find(process: &str, controller: &str) -> Option<PathBuf> {
    let lines = fs::read_to_string(format!("/proc/{process}/cgroup")).ok()?;
    lines.lines().find_map(|line| {
        let (names, path) = line.split_once(':')?.1.split_once(':')?;
        let is_it = names.split(',').any(|name| name == controller);
        is_it.then(|| format!("/sys/fs/cgroup/{controller}{path}").into())
    })
}

pub(super) fn can_be_made() -> bool {
    let is_open = |own: PathBuf| access(&own, Access::WRITE_OK).is_ok();
    (CONTROLLERS.iter()).all(|controller| find("self", controller).is_some_and(is_open))
}

impl Process {
    #[track_caller]
    pub(crate) fn cgroup(&self, controller: &str) -> PathBuf {
        find(&self.pid.to_string(), controller).unwrap()
    }

    /// The trees that it has made as a launcher, whether or not it still runs.
    pub(crate) fn cgroup_trees(&self) -> Vec<PathBuf> {
        let prefix = format!("casemate-{}-", self.pid);
        let own = CONTROLLERS.iter().filter_map(|name| find("self", name));
        let entries = own.flat_map(fs::read_dir).flatten().flatten();
        let trees = entries.filter(|own| own.file_name().to_string_lossy().starts_with(&prefix));
        trees.map(|entry| entry.path()).collect()
    }
}

/// The kernel keeps any that has a process in it.
pub(super) fn remove(tree: PathBuf) {
    let entries = fs::read_dir(&tree).into_iter().flatten().flatten();
    (entries
        .map(|entry| entry.path())
        .filter(|path| path.is_dir()))
    .for_each(remove);
    let _ = fs::remove_dir(tree);
}
