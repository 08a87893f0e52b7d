//! Where members keep files.
//!
//! ```text
//! files/        kept for good
//! tmp/RANDOM/   one process's temporary directory, removed after it
//! ```
//!
//! A member owns these, but not the directories that hold them, so it cannot put a link in their
//! place. Both are under one mount, so a file can be renamed from the one to the other.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::thread::UnshareFlags;

use crate::error::Step;
use crate::state::{create_private, let_pass, require_own};
use crate::users::User;
use crate::{Error, system};

pub(crate) const FILES: &str = "files";
const TEMPORARY: &str = "tmp";

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Storage {
    pub path: PathBuf,
    /// Absent without root.
    pub owner: Option<User>,
}

impl Storage {
    pub(crate) fn open(path: &Path, owner: Option<User>) -> Result<Self, Error> {
        create_private(&path.join(TEMPORARY))?;
        require_own(path)
            .map_err(|error| error.help("name a new directory, and the launcher will make it"))?;
        let path = path
            .canonicalize()
            .step(format_args!("resolve {}", path.display()))?;
        let_pass(&path)?;
        let_pass(&path.join(TEMPORARY))?;
        let storage = Self { path, owner };
        storage.require_owner()?;
        storage.restore()?;
        Ok(storage)
    }

    /// Makes `files`, or undoes a change of its mode, which would keep a member from starting.
    pub(crate) fn restore(&self) -> Result<(), Error> {
        self.make(Path::new(FILES))
    }

    /// Files that another UID owns may be in use, and would be lost to both if `files` were taken.
    fn require_owner(&self) -> Result<(), Error> {
        let files = self.path.join(FILES);
        match (self.owner.map(User::id), files.symlink_metadata().map(|status| status.uid())) {
            (Some(own), Ok(other)) if other != own && other != 0 => Err(Error::new(format_args!(
                "{} belongs to UID {other}, and its user here is {own}", files.display()
            )).help(format_args!("undo any change of name or `path`; or stop whatever uses it, and run `chown -R {own}:{own} {files:?}`"))),
            _ => Ok(()),
        }
    }

    /// Removes what an earlier launcher's processes left, and nothing that it did not name or that
    /// a command is using.
    pub(crate) fn sweep(&self) {
        let left = fs::read_dir(self.path.join(TEMPORARY))
            .into_iter()
            .flatten()
            .flatten();
        left.filter(|entry| is_temporary_name(entry.file_name().as_encoded_bytes()))
            .filter(|entry| !is_held(&entry.path()))
            .for_each(|entry| remove_tree(&entry.path()));
    }

    /// Services that share this storage cannot list `tmp`, or guess the name.
    pub(crate) fn temporary(&self) -> Result<Temporary, Error> {
        let [high, low] = system::random().step("get random bytes")?;
        let within = Path::new(TEMPORARY).join(format!("{high:016x}{low:016x}"));
        self.make(&within)?;
        let path = self.path.join(&within);
        let held = File::open(&path).and_then(|held| held.lock_shared().map(|()| held));
        let _held = held.step(format_args!("lock {}", path.display()))?;
        Ok(Temporary {
            path,
            within,
            _held,
        })
    }

    fn make(&self, within: &Path) -> Result<(), Error> {
        let (path, id) = (self.path.join(within), self.owner.map(User::id));
        create_private(&path)?;
        lchown(&path, id, id)
            .and_then(|()| fs::set_permissions(&path, Permissions::from_mode(0o700)))
            .step(format_args!("give {} to its user", path.display()))
    }
}

/// A directory that is in use for something else would have its mode changed and be mounted in
/// jails, and services would still not find its files.
pub(crate) fn require_unused(path: &Path) -> Result<(), Error> {
    if path.join(FILES).exists() {
        return Ok(());
    }
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    let mut names = entries.map(|entry| entry.file_name());
    match names.find(|name| name != TEMPORARY && name != "lost+found") {
        None => Ok(()),
        Some(name) => Err(Error::new(format_args!(
            "{} already has {name:?}, and a directory's `path` is for it alone",
            path.display()
        ))
        .help("name a new or empty directory; services' files are kept in its `files`")),
    }
}

fn is_temporary_name(name: &[u8]) -> bool {
    name.len() == 32 && name.iter().all(u8::is_ascii_hexdigit)
}

fn is_held(temporary: &Path) -> bool {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    rustix::fs::open(temporary, flags, Mode::empty()).is_ok_and(|opened| {
        matches!(
            File::from(opened).try_lock(),
            Err(fs::TryLockError::WouldBlock)
        )
    })
}

pub(crate) struct Temporary {
    pub path: PathBuf,
    /// The same, from the top of its storage.
    pub within: PathBuf,
    /// Locked, so that a launcher that starts meanwhile does not sweep it.
    _held: File,
}

impl Drop for Temporary {
    fn drop(&mut self) {
        remove_tree(&self.path);
    }
}

/// A tree can be of any size and depth, so one that is not empty is left to a child. Whatever that
/// does not finish is swept at the next start. `remove_dir_all` follows no link.
///
/// The child outlasts a launcher that is stopping, so this waits until it has let go of the site's
/// lock, sockets and channels.
fn remove_tree(path: &Path) {
    if fs::remove_dir(path).is_err_and(|error| error.kind() != io::ErrorKind::NotFound)
        && let Ok((mut reader, writer)) = io::pipe()
    {
        let remove = || {
            system::close_all()?;
            remove_now(path)
        };
        let _ = system::fork_into(UnshareFlags::empty(), || remove().is_err().into());
        drop(writer);
        let _ = reader.read(&mut [0]);
    }
}

pub(crate) fn remove_now(path: &Path) -> io::Result<()> {
    fs::remove_dir_all(path).or_else(|_| unseal(path).and_then(|()| fs::remove_dir_all(path)))
}

/// Without root, a directory's mode can stop its own owner from emptying it. Each is changed through
/// a descriptor, so a link that has been put in its place leads nowhere.
fn unseal(directory: &Path) -> io::Result<()> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW;
    let opened = rustix::fs::open(directory, flags, Mode::empty())?;
    let directory = format!("/proc/self/fd/{}", opened.as_raw_fd());
    rustix::fs::chmod(&directory, Mode::RWXU)?;
    for entry in fs::read_dir(&directory)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            unseal(&entry.path())?;
        }
    }
    Ok(())
}
