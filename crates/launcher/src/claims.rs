//! Which site on this host has which UID: a link for each number, to its site's state directory.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::Error;
use crate::error::Step;
use crate::state::{create_private, require_own};

pub(crate) const DIRECTORY: &str = "/var/lib/casemate-uids";

pub(crate) struct Claims(PathBuf);

impl Claims {
    pub(crate) fn open(directory: &Path) -> Result<Self, Error> {
        create_private(directory)?;
        require_own(directory)?;
        Ok(Self(directory.to_owned()))
    }

    /// Only to ask who holds a number. It makes nothing.
    pub(crate) fn of_host() -> Self {
        Self(DIRECTORY.into())
    }

    /// Keeps other launchers waiting until the result is dropped.
    pub(crate) fn lock(&self) -> Result<File, Error> {
        let locked = File::open(&self.0).and_then(|directory| directory.lock().map(|()| directory));
        locked.step(format_args!("lock {}", self.0.display()))
    }

    pub(crate) fn all(&self) -> Result<BTreeSet<u32>, Error> {
        let entries = fs::read_dir(&self.0).step(format_args!("read {}", self.0.display()))?;
        Ok(entries
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            .collect())
    }

    pub(crate) fn holder(&self, id: u32) -> Option<PathBuf> {
        fs::read_link(self.0.join(id.to_string())).ok()
    }

    pub(crate) fn claim(&self, id: u32, state: &Path) -> Result<(), Error> {
        if self.holder(id).as_deref() == Some(state) {
            return Ok(());
        }
        let link = self.0.join(id.to_string());
        let _ = fs::remove_file(&link);
        symlink(state, &link).step(format_args!("write {}", link.display()))
    }
}
