//! The files that a build reads. After one that succeeded cargo lists them all. After one that
//! failed they have to be guessed, since the cure may be a file that does not exist yet.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use super::snapshot::tidy;
use crate::cargo::workspace_root;

/// Beside a package's manifest, and in no list of cargo's.
const OF_A_PACKAGE: [&str; 3] = ["Cargo.toml", "build.rs", "askama.toml"];
/// Beside the config or above it, as far as the workspace's root.
const OF_A_WORKSPACE: [&str; 4] = [
    "Cargo.toml",
    ".cargo/config.toml",
    "rust-toolchain",
    "rust-toolchain.toml",
];

#[derive(Default)]
pub(super) struct Code {
    /// Files, and the directories that build scripts name.
    pub known: BTreeSet<PathBuf>,
    /// Directories in which any file may be what a failed build lacks.
    pub suspects: BTreeSet<PathBuf>,
    /// Where cargo writes.
    pub outputs: BTreeSet<PathBuf>,
    /// Cargo writes this too, before it compiles anything.
    pub lock: Option<PathBuf>,
}

impl Code {
    pub(super) fn add_workspace(&mut self, start: &Path, root: &Path) {
        let directories = start.ancestors().take_while(|own| own.starts_with(root));
        for directory in directories.chain([root]) {
            (self.known).extend(OF_A_WORKSPACE.map(|name| directory.join(name)));
        }
        self.lock = Some(root.join("Cargo.lock"));
        self.known.extend(self.lock.clone());
    }

    pub(super) fn add_package(&mut self, directory: &Path) {
        if self.known.contains(&directory.join("build.rs")) {
            return;
        }
        (self.known).extend(OF_A_PACKAGE.map(|name| directory.join(name)));
        (self.known).insert(workspace_root(directory).join("Cargo.toml"));
    }

    /// Cargo leaves a list beside each binary. It has the files of local dependencies too, and
    /// those that macros include.
    pub(super) fn add_sources_of(&mut self, binary: &Path, root: &Path) -> std::io::Result<()> {
        let list = fs_err::read(binary.with_added_extension("d"))?;
        for source in prerequisites(&list).map(|own| tidy(&root.join(own))) {
            let is_generated = self.outputs.iter().any(|own| source.starts_with(own));
            if !is_generated && !source.iter().any(|part| part == ".git") {
                self.known.insert(source);
            }
        }
        Ok(())
    }

    /// A failed build tells less than the one before it.
    pub(super) fn keep(&mut self, earlier: &Self) {
        self.known.extend(earlier.known.iter().cloned());
        self.outputs.extend(earlier.outputs.iter().cloned());
    }
}

/// Of a rule for make, in which only spaces are escaped.
fn prerequisites(rule: &[u8]) -> impl Iterator<Item = PathBuf> {
    let mut words = vec![Vec::new()];
    for &byte in rule.iter().take_while(|&&byte| byte != b'\n') {
        let word = words.last_mut().expect("there is always one");
        match byte {
            b' ' if word.pop_if(|last| *last == b'\\').is_none() => words.push(Vec::new()),
            _ => word.push(byte),
        }
    }
    let words = words.into_iter().skip(1).filter(|word| !word.is_empty());
    words.map(|word| OsString::from_vec(word).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cargos_list_is_read_with_its_spaces_and_without_what_is_generated() {
        let root = tempfile::tempdir().unwrap();
        let list =
            "/my\\ site/t/a: /my\\ site/é.rs /my\\ site/t/out.rs /s/.git/HEAD /s/x/../b\\c\n";
        std::fs::write(root.path().join("a.d"), list).unwrap();
        let mut code = Code::default();
        code.outputs.insert("/my site/t".into());
        (code.add_sources_of(&root.path().join("a"), root.path())).unwrap();
        let expected = ["/my site/é.rs", "/s/b\\c"].map(PathBuf::from);
        assert_eq!(code.known, expected.into());
    }
}
