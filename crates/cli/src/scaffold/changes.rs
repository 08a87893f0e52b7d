//! Writes that all happen, or else are all undone.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempDir};

use super::shown;
use crate::Result;

/// Watchers and listings pass over a name with a dot.
const TEMPORARY: &str = ".casemate-";

/// Dropping it undoes them, last first.
#[derive(Default)]
pub(super) struct Changes(Vec<Made>);

enum Made {
    Directory(PathBuf),
    Tree(PathBuf),
    File(PathBuf),
    /// With what the file had before.
    Replacement(PathBuf, Vec<u8>),
}

impl Changes {
    /// Makes it and its parents, unless they are there.
    pub(super) fn directory(&mut self, path: &Path) -> Result<()> {
        let mut parents: Vec<_> = path.ancestors().collect();
        while let Some(path) = parents.pop() {
            if !path.as_os_str().is_empty() && !path.is_dir() {
                fs::create_dir(path).map_err(|error| explain(path, &error))?;
                self.0.push(Made::Directory(path.to_owned()));
            }
        }
        Ok(())
    }

    /// It replaces nothing.
    pub(super) fn file(&mut self, path: &Path, text: &str) -> Result<()> {
        self.directory(parent(path))?;
        let mut file = File::create_new(path).map_err(|error| explain(path, &error))?;
        self.0.push(Made::File(path.to_owned()));
        Ok((file.write_all(text.as_bytes())).map_err(|error| explain(path, &error))?)
    }

    /// A new directory that appears whole, since cargo fails on half of a member. It is put
    /// together in `workshop`, where no pattern in `members` will match it.
    pub(super) fn tree(
        &mut self,
        path: &Path,
        files: &[(&str, String)],
        workshop: &Path,
    ) -> Result<()> {
        self.directory(parent(path))?;
        let make = || {
            let stage = TempDir::with_prefix_in(TEMPORARY, workshop)?;
            // The stage itself is private.
            let tree = stage.path().join("tree");
            for (name, text) in files {
                fs::create_dir_all(parent(&tree.join(name)))?;
                fs::write(tree.join(name), text)?;
            }
            fs::rename(tree, path)
        };
        make().map_err(|error| explain(path, &error))?;
        self.0.push(Made::Tree(path.to_owned()));
        Ok(())
    }

    /// A reader sees the old text or the new. A link is followed, and stays.
    pub(super) fn replace(&mut self, path: &Path, text: &str) -> Result<()> {
        let replace = || {
            let path = path.canonicalize()?;
            let before = fs::read(&path)?;
            swap(&path, text.as_bytes())?;
            Ok(Made::Replacement(path, before))
        };
        self.0
            .push(replace().map_err(|error| explain(path, &error))?);
        Ok(())
    }

    pub(super) fn keep(mut self) {
        self.0.clear();
    }
}

impl Drop for Changes {
    fn drop(&mut self) {
        while let Some(made) = self.0.pop() {
            let (undone, path) = match &made {
                Made::Directory(path) => (fs::remove_dir(path), path),
                Made::Tree(path) => (fs::remove_dir_all(path), path),
                Made::File(path) => (fs::remove_file(path), path),
                Made::Replacement(path, before) => (swap(path, before), path),
            };
            if let Err(error) = undone {
                eprintln!(
                    "warning: cannot undo the change to {}: {error}",
                    shown(path)
                );
            }
        }
    }
}

fn swap(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // A rename would succeed even on a file that is read-only.
    let status = File::options().append(true).open(path)?.metadata()?;
    let mut new = NamedTempFile::with_prefix_in(TEMPORARY, parent(path))?;
    new.write_all(bytes)?;
    // Only root can give a file away, and it should.
    let _ = fchown(&new, Some(status.uid()), Some(status.gid()));
    new.as_file().set_permissions(status.permissions())?;
    new.as_file().sync_all()?;
    new.persist(path)?;
    Ok(())
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn explain(path: &Path, error: &io::Error) -> String {
    let path = shown(path);
    match error.kind() {
        ErrorKind::AlreadyExists => {
            format!(
                "{path} exists, and is never overwritten\nhelp: move it, or choose another name"
            )
        }
        // A temporary file's error would name that file.
        kind => format!(
            "cannot write {path}: {kind}\nhelp: check that this user may write there, and that \
             there is room"
        ),
    }
}
