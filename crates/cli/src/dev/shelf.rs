//! Copies of the binaries from the last build that succeeded. The launcher reads only these, so a
//! reload finds each one whole, whatever any cargo is doing in `target`.

use std::fs::{DirBuilder, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use fs_err::{self as fs, File};

use crate::Result;

/// In the state directory.
const NAME: &str = "built";
/// No package has this name.
const DRAFT: &str = ".draft";
/// How many times a copy is tried, while another cargo keeps writing its original.
const TRIES: usize = 3;

pub(super) struct Shelf {
    /// Locked for as long as `dev` runs.
    directory: File,
}

impl Shelf {
    /// It starts empty.
    pub(super) fn open(state: &Path) -> Result<Self> {
        let (shown, path) = (state.display(), state.join(NAME));
        let elsewhere = "pass `--state-dir` with a directory for this site alone";
        let create = |path: &Path| {
            let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
            created.map_err(|error| format!("cannot write to {shown}: {error}\nhelp: {elsewhere}"))
        };
        create(state)?;
        // The launcher would refuse it too, but only after this had written there.
        let status = fs::metadata(state)?;
        if status.uid() != rustix::process::geteuid().as_raw() || status.mode() & 0o002 != 0 {
            let cause = format!("{shown} belongs to another user, or every user can write to it");
            return Err(format!("{cause}\nhelp: run as its owner, or {elsewhere}").into());
        }
        create(&path)?;

        let directory = File::open(fs::canonicalize(&path)?)?;
        match directory.file().try_lock() {
            Err(TryLockError::Error(error)) => {
                return Err(format!("cannot lock {shown}: {error}").into());
            }
            Ok(()) if !crate::admin::is_running(state) => {}
            _ => {
                let cause = format!("a site is already running in {shown}");
                return Err(format!("{cause}\nhelp: stop it first, or {elsewhere}").into());
            }
        }
        for entry in fs::read_dir(&path)? {
            fs::remove_file(entry?.path())?;
        }
        Ok(Self { directory })
    }

    pub(super) fn path(&self) -> &Path {
        self.directory.path()
    }

    /// It has been removed or replaced, as happens with the whole state directory.
    pub(super) fn is_lost(&self) -> bool {
        let identity = |status: std::fs::Metadata| (status.dev(), status.ino());
        let held = self.directory.metadata().map(identity);
        fs::metadata(self.path()).map(identity).ok() != held.ok()
    }

    pub(super) fn state_directory(&self) -> PathBuf {
        self.path().with_file_name("").components().collect()
    }

    /// An unchanged binary keeps its copy, which the launcher knows without reading it.
    pub(super) fn put(&self, package: &str, binary: &Path) -> io::Result<()> {
        let (copy, draft) = (self.path().join(package), self.path().join(DRAFT));
        let stamp =
            |path: &Path| fs::metadata(path).and_then(|own| Ok((own.len(), own.modified()?)));
        for _ in 0..TRIES {
            let before = stamp(binary)?;
            if stamp(&copy).is_ok_and(|own| own == before) {
                return Ok(());
            }
            io::copy(
                File::open(binary)?.file_mut(),
                File::create(&draft)?.file_mut(),
            )?;
            if stamp(binary)? == before {
                File::open(&draft)?.file().set_modified(before.1)?;
                return fs::rename(&draft, &copy);
            }
        }
        Err(io::Error::other(format!(
            "{} keeps changing",
            binary.display()
        )))
    }
}
