//! The files of keyd and of acmed. An old and a new process share a home during a reload, so each
//! file is written whole under another name, and then renamed.
//!
//! - `mistake`: what is wrong, and the fix.
#![forbid(unsafe_code)]

mod mistake;

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use tempfile::NamedTempFile;

pub use mistake::Mistake;

/// The mode of a file for its owner alone.
pub const SECRET: u32 = 0o600;
/// The mode of a file that all may read.
pub const PUBLIC: u32 = 0o644;
/// Begins the name of a file that is being written.
const UNFINISHED: &str = ".unfinished-";
/// How long a file is kept after it is of any use.
const KEPT: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// A daemon's directory. What is written is on the disk when the call returns.
pub struct Home {
    owner: &'static str,
    directory: PathBuf,
}

impl Home {
    /// `owner` names the daemon in mistakes.
    pub fn new(owner: &'static str, directory: impl Into<PathBuf>) -> Self {
        let directory = directory.into();
        Self { owner, directory }
    }

    /// `None` if there is no such file.
    pub fn read(&self, name: &str) -> Result<Option<Vec<u8>>, Mistake> {
        match fs::read(self.directory.join(name)) {
            Ok(bytes) => Ok(Some(bytes)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Mistake::new(
                format_args!("cannot read {name} in {}'s home: {error}", self.owner),
                "give it the same owner as its directory",
            )),
        }
    }

    pub fn write(&self, name: &str, text: &str, mode: u32) -> Result<(), Mistake> {
        let write = || {
            self.draft(text, mode)?.persist(self.directory.join(name))?;
            self.sync()
        };
        write().map_err(|error| self.cannot_write(name, &error))
    }

    /// A secret file, which is made if it is missing. If two processes make it at once, both are
    /// given the first.
    pub fn read_or_make(
        &self,
        name: &str,
        make: impl FnOnce() -> String,
    ) -> Result<Vec<u8>, Mistake> {
        if let Some(found) = self.read(name)? {
            return Ok(found);
        }
        let text = make();
        let create = || {
            (self.draft(&text, SECRET)?).persist_noclobber(self.directory.join(name))?;
            self.sync()
        };
        match create() {
            Ok(()) => Ok(text.into()),
            Err(error) => self
                .read(name)?
                .ok_or_else(|| self.cannot_write(name, &error)),
        }
    }

    /// One that stays costs only its space.
    pub fn remove(&self, name: &str) {
        let _ = fs::remove_file(self.directory.join(name));
    }

    /// Each file's name, and when it was written.
    pub fn list(&self) -> impl Iterator<Item = (String, SystemTime)> {
        let entries = fs::read_dir(&self.directory)
            .into_iter()
            .flatten()
            .flatten();
        entries.filter_map(|entry| {
            let written = entry.metadata().ok()?.modified().ok()?;
            Some((entry.file_name().into_string().ok()?, written))
        })
    }

    /// Removes what is long out of use, and writes that a crash cut short. `of_use_until` is given
    /// each file as [`Self::list`] has it, and answers `None` for one that must stay.
    pub fn sweep(
        &self,
        now: SystemTime,
        of_use_until: impl Fn(&str, SystemTime) -> Option<SystemTime>,
    ) {
        for (name, written) in self.list() {
            let until = match name.starts_with(UNFINISHED) {
                true => Some(written),
                false => of_use_until(&name, written),
            };
            if until.is_some_and(|until| until + KEPT < now) {
                self.remove(&name);
            }
        }
    }

    fn draft(&self, text: &str, mode: u32) -> io::Result<NamedTempFile> {
        let mut draft = NamedTempFile::with_prefix_in(UNFINISHED, &self.directory)?;
        (draft.as_file()).set_permissions(Permissions::from_mode(mode))?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_all()?;
        Ok(draft)
    }

    /// Until then, a power cut can undo a rename.
    fn sync(&self) -> io::Result<()> {
        File::open(&self.directory)?.sync_all()
    }

    fn cannot_write(&self, name: &str, error: &io::Error) -> Mistake {
        Mistake::new(
            format_args!("cannot write {name} in {}'s home: {error}", self.owner),
            "make room on the disk of the state directory, and check that it is writable",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_two_that_make_a_file_the_first_wins() {
        let top = tempfile::tempdir().unwrap();
        let home = Home::new("keyd", top.path());
        let outrun = || {
            home.read_or_make("key", || "first".into()).unwrap();
            "second".into()
        };
        assert_eq!(home.read_or_make("key", outrun).unwrap(), b"first");
        assert_eq!(home.list().count(), 1);
    }
}
