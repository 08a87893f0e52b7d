//! The state directory. Only its owner can enter it; a child sees its own part through a mount.
//!
//! ```text
//! lock            held while the site runs
//! uids.toml       the UID map
//! programs/       private copies of the binaries
//! jail/           empty; each jail is put together here, in a mount namespace of its own
//! MEMBER/files/   the member's working directory, and the only place where it keeps anything
//! MEMBER/tmp/     its temporary directory
//! ```

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};

use casemate_wire::control::Member;
use rustix::process::geteuid;

use crate::Error;
use crate::error::Step;
use crate::users::User;

pub(crate) struct StateDirectory {
    path: PathBuf,
    _lock: File,
}

impl StateDirectory {
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        let elsewhere = "pass `--state-dir` with a directory for this site alone";
        create_private(path).map_err(|error| error.help(elsewhere))?;
        let shown = path.display();
        let owner = fs::metadata(path).step(format_args!("read {shown}"))?.uid();
        if owner != geteuid().as_raw() {
            let cause =
                format!("the state directory {shown} belongs to another user (UID {owner})");
            return Err(Error::new(cause).help(format_args!("run as that user, or {elsewhere}")));
        }

        let lock = open_for_append(&path.join("lock"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                let cause = format!("a site is already running in {shown}");
                return Err(Error::new(cause).help(format_args!("stop it first, or {elsewhere}")));
            }
            other => other.step(format_args!("lock {shown}"))?,
        }
        let state = Self {
            path: fs::canonicalize(path).step(format_args!("resolve {shown}"))?,
            _lock: lock,
        };
        create_private(&state.programs())?;
        create_private(&state.jail())?;
        Ok(state)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn programs(&self) -> PathBuf {
        self.path.join("programs")
    }

    pub(crate) fn jail(&self) -> PathBuf {
        self.path.join("jail")
    }

    /// Makes the member's directory if it is new. The member owns `files` and `tmp` but not their
    /// parent, so it cannot put a link in their place, and nothing here looks inside them.
    pub(crate) fn home(&self, member: &Member, user: Option<User>) -> Result<PathBuf, Error> {
        let home = self.path.join(member.to_string());
        for part in [home.join("files"), home.join("tmp")] {
            create_private(&part)?;
            let id = user.map(User::id);
            lchown(&part, id, id).step(format_args!("give {} to {member}", part.display()))?;
        }
        let passable = Permissions::from_mode(0o711);
        fs::set_permissions(&home, passable)
            .step(format_args!("open {} to {member}", home.display()))?;
        Ok(home)
    }
}

pub(crate) fn create_private(directory: &Path) -> Result<(), Error> {
    let created = DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(directory);
    created.step(format_args!("create {}", directory.display()))
}

pub(crate) fn open_for_append(file: &Path) -> Result<File, Error> {
    let mut options = File::options();
    options
        .append(true)
        .create(true)
        .mode(0o640)
        .custom_flags(libc::O_NOFOLLOW);
    options
        .open(file)
        .step(format_args!("open {}", file.display()))
}
