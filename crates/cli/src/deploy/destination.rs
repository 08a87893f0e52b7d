//! A tree that is written to. Modes do not depend on the umask, a file is replaced in one step and
//! is on the disk before the next is begun, and no link leads a write out of the tree.

use std::fs::Permissions;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use fs_err as fs;
use tempfile::NamedTempFile;

use crate::Result;

pub(super) const TEXT: u32 = 0o644;
pub(super) const PRIVATE_TEXT: u32 = 0o600;
pub(super) const PROGRAM: u32 = 0o755;
pub(super) const OPEN_DIRECTORY: u32 = 0o755;
pub(super) const PRIVATE_DIRECTORY: u32 = 0o700;

pub(super) struct Destination {
    /// Has no links in it.
    root: PathBuf,
}

impl Destination {
    pub(super) fn create(root: &Path) -> Result<Self> {
        let root = std::path::absolute(root)?;
        let missing: Vec<_> = root.ancestors().take_while(|part| !part.exists()).collect();
        for part in missing.into_iter().rev() {
            create_directory(part, OPEN_DIRECTORY)?;
        }
        let root = fs::canonicalize(root)?;
        Ok(Self { root })
    }

    /// Where `path`, as it is seen from inside the tree, is on this host.
    pub(super) fn locate(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        self.root.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// Creates the directory and its parents, and locates it. One that exists keeps its mode.
    pub(super) fn directory(&self, path: impl AsRef<Path>, mode: u32) -> Result<PathBuf> {
        let mut here = self.root.clone();
        let parts = path.as_ref().components();
        let mut parts = parts.filter(|part| *part != Component::RootDir).peekable();
        while let Some(part) = parts.next() {
            let next = here.join(part);
            let is_last = parts.peek().is_none();
            create_directory(&next, if is_last { mode } else { OPEN_DIRECTORY })?;
            here = fs::canonicalize(&next)?;
            if !here.starts_with(&self.root) {
                let (next, root) = (next.display(), self.root.display());
                return Err(format!(
                    "{next} leads out of {root}\nhelp: make it a directory, or a link that stays inside"
                )
                .into());
            }
        }
        Ok(here)
    }

    /// Returns whether the file's content changed.
    pub(super) fn write(&self, path: impl AsRef<Path>, content: &[u8], mode: u32) -> Result<bool> {
        let path = path.as_ref();
        let directory = self.directory(path.parent().unwrap_or(path), OPEN_DIRECTORY)?;
        let file = directory.join(path.file_name().unwrap_or_default());
        let is_changed = !fs::read(&file).is_ok_and(|present| present == content);
        // Written even if it is the same, which puts right its owner and mode.
        replace(&directory, &file, content, mode)
            .map_err(|error| format!("cannot write {}: {error}", file.display()))?;
        Ok(is_changed)
    }
}

fn create_directory(path: &Path, mode: u32) -> Result<()> {
    match std::fs::DirBuilder::new().mode(mode).create(path) {
        Ok(()) => {
            fs::set_permissions(path, Permissions::from_mode(mode))?;
            Ok(fs::File::open(path.join(".."))?.sync_all()?)
        }
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        Err(error) => Err(format!("cannot create {}: {error}", path.display()).into()),
    }
}

fn replace(directory: &Path, file: &Path, content: &[u8], mode: u32) -> std::io::Result<()> {
    let mut draft = NamedTempFile::new_in(directory)?;
    draft.write_all(content)?;
    let written = draft.as_file();
    written.set_permissions(Permissions::from_mode(mode))?;
    written.sync_all()?;
    draft.persist(file)?;
    fs::File::open(directory)?.sync_all()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_written_outside_the_root() {
        let outside = tempfile::tempdir().unwrap();
        let destination = Destination::create(&outside.path().join("root")).unwrap();
        std::os::unix::fs::symlink(outside.path(), destination.locate("/etc")).unwrap();
        for path in ["/etc/site/file", "/../site/file"] {
            let error = destination.write(path, b"", TEXT).unwrap_err();
            assert!(error.to_string().contains("leads out of"), "{error}");
        }
        assert!(!outside.path().join("site").exists());
    }
}
