//! The state of the files that matter. A change is a difference between two snapshots, so it makes
//! no odds how an editor saves, or whether the kernel dropped an event.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

/// The most files and directories that are looked at.
pub(super) const MAX_ENTRIES: usize = 100_000;

/// What to look at.
#[derive(Default)]
pub(super) struct Scope {
    /// The config's directory.
    pub home: PathBuf,
    /// They need not exist. A directory among them changes only by being replaced.
    pub entries: BTreeSet<PathBuf>,
    /// Directories, with all that is under them.
    pub trees: BTreeSet<PathBuf>,
    /// What a tree leaves out.
    pub skipped: BTreeSet<PathBuf>,
}

#[derive(Default)]
pub(super) struct Snapshot {
    stamps: BTreeMap<PathBuf, Stamp>,
    seen: usize,
}

#[derive(PartialEq, Eq)]
struct Stamp {
    inode: u64,
    born: Option<SystemTime>,
    /// When a file's inode last changed, which no tool can set back, and its length.
    content: Option<(SystemTime, u64)>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Change {
    pub path: PathBuf,
    pub is_new: bool,
}

impl Snapshot {
    /// `enter` is given each directory of a tree before it is read.
    pub(super) fn take(scope: &Scope, mut enter: impl FnMut(&Path)) -> Self {
        let mut snapshot = Self::default();
        scope.entries.iter().for_each(|own| snapshot.add(own));
        let mut waiting: Vec<_> = scope.trees.iter().cloned().collect();
        while let Some(directory) = waiting.pop().filter(|_| !snapshot.is_cut_short()) {
            enter(&directory);
            for entry in fs::read_dir(&directory).into_iter().flatten().flatten() {
                let path = entry.path();
                snapshot.seen += 1;
                if is_clutter(&path) || scope.skipped.contains(&path) || snapshot.is_cut_short() {
                    continue;
                }
                match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    true if is_generated(&path) || scope.trees.contains(&path) => {}
                    true => waiting.push(path),
                    false => snapshot.add(&path),
                }
            }
        }
        snapshot
    }

    pub(super) fn is_cut_short(&self) -> bool {
        self.seen > MAX_ENTRIES
    }

    /// With `since`, the scope has changed: a file that has come into it counts only if it was
    /// written after that time, and one that has left it only if it is gone.
    pub(super) fn changes(&self, old: &Self, since: Option<SystemTime>) -> Vec<Change> {
        let is_recent = |time: Option<SystemTime>| since.is_none() || time > since;
        let mut changes = Vec::new();
        let mut add = |path: &PathBuf, is_new| {
            let path = path.clone();
            changes.push(Change { path, is_new });
        };
        for (path, stamp) in &self.stamps {
            match old.stamps.get(path) {
                Some(old) if old != stamp => add(path, false),
                None if is_recent(stamp.content.map(|own| own.0)) => {
                    add(path, is_recent(stamp.born))
                }
                _ => {}
            }
        }
        let left = old
            .stamps
            .keys()
            .filter(|path| !self.stamps.contains_key(*path));
        left.filter(|path| since.is_none() || !path.exists())
            .for_each(|path| add(path, false));
        changes
    }

    fn add(&mut self, path: &Path) {
        if let Ok(status) = fs::metadata(path) {
            self.stamps.insert(path.to_owned(), Stamp::of(&status));
        }
    }
}

impl Stamp {
    fn of(status: &Metadata) -> Self {
        let changed = Duration::new(status.ctime().max(0) as u64, status.ctime_nsec() as u32);
        Self {
            inode: status.ino(),
            born: status.created().ok(),
            content: (!status.is_dir()).then(|| (SystemTime::UNIX_EPOCH + changed, status.len())),
        }
    }
}

/// Dotfiles, `.git` among them, and editors' backups.
pub(super) fn is_clutter(path: &Path) -> bool {
    (path.file_name()).is_some_and(|name| !casemate_pubd::is_template(name.as_ref()))
}

/// Any cargo's `target`, any site's state, and npm's packages.
fn is_generated(directory: &Path) -> bool {
    let is_state = |own: &std::ffi::OsStr| own == "state" || own == "root-state";
    directory.ends_with("node_modules")
        || directory.extension().is_some_and(is_state)
        || directory.join("CACHEDIR.TAG").exists()
}

/// Without `..`, so that a file has one name, whether or not it exists.
pub(super) fn tidy(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            tidied = tidied.canonicalize().unwrap_or(tidied);
            tidied.pop();
        } else {
            tidied.push(part);
        }
    }
    tidied
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_generated_or_hidden_is_neither_entered_nor_a_change() {
        let root = tempfile::tempdir().unwrap();
        let path = |name: &str| root.path().join(name);
        let scope = Scope {
            trees: [root.path().to_owned()].into(),
            skipped: [path("data")].into(),
            ..Scope::default()
        };
        let before = Snapshot::take(&scope, |_| {});
        for name in [
            "src/a.rs",
            "src/a.rs~",
            "src/.a.rs.swp",
            ".git/HEAD",
            "data/a.rs",
            "out/CACHEDIR.TAG",
            "casemate.root-state/lock",
            "node_modules/a.js",
        ] {
            fs::create_dir_all(path(name).parent().unwrap()).unwrap();
            fs::write(path(name), "").unwrap();
        }
        let mut entered = Vec::new();
        let after = Snapshot::take(&scope, |own| entered.push(own.to_owned()));
        assert_eq!(entered, [root.path().to_owned(), path("src")]);
        let (path, is_new) = (path("src/a.rs"), true);
        assert_eq!(after.changes(&before, None), [Change { path, is_new }]);

        // It has only come into the scope, or gone out of it.
        let later = Some(SystemTime::now() + Duration::from_secs(60));
        assert_eq!(after.changes(&before, later), []);
        assert_eq!(before.changes(&after, later), []);
    }
}
