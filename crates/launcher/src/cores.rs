//! Core files. One holds its process's memory, with other users' data, so it is taken from where
//! the service's next process could read it.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use casemate_wire::control::Member;
use rustix::process::{Pid, getegid, geteuid};

use crate::Error;
use crate::error::Step;
use crate::state::{create_private, require_own};
use crate::storage::{FILES, Storage};

/// Moves the core file that process `pid` left in `home` to `cores`, which keeps the newest `kept`.
pub(crate) fn collect(
    member: &Member,
    pid: Pid,
    home: &Storage,
    cores: &Path,
    kept: usize,
) -> Result<PathBuf, Error> {
    create_private(cores)?;
    require_own(cores)?;
    let now = SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_millis();
    let target = cores.join(format!("{now:013}-{member}-{}.core", pid.as_raw_nonzero()));
    let owner = home.owner.map_or(geteuid().as_raw(), |user| user.id());
    // The kernel may add the process's number, which in its own namespace is 1.
    let names = [
        "core".to_owned(),
        "core.1".to_owned(),
        format!("core.{}", pid.as_raw_nonzero()),
    ];
    if !names
        .iter()
        .any(|name| take(&home.path.join(FILES).join(name), owner, &target).is_ok())
    {
        return Err(Error::new(format_args!("{member} left no core file in its working directory"))
            .help("the host's `kernel.core_pattern` says where they go; set it to `core` to have them kept here"));
    }
    prune(cores, kept).step(format_args!(
        "remove old core files from {}",
        cores.display()
    ))?;
    Ok(target)
}

/// The service owns the directory, and another of its workers may be changing it now. So this
/// follows no link, and judges and changes only what it has opened.
fn take(source: &Path, owner: u32, target: &Path) -> io::Result<()> {
    let file = File::options()
        .read(true)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
        .open(source)?;
    let status = file.metadata()?;
    if !status.is_file() || status.uid() != owner || status.nlink() != 1 {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    fs::rename(source, target)?;
    if target.symlink_metadata()?.ino() != status.ino() {
        fs::remove_file(target)?;
        return Err(io::ErrorKind::InvalidInput.into());
    }
    fchown(&file, Some(geteuid().as_raw()), Some(getegid().as_raw()))?;
    file.set_permissions(Permissions::from_mode(0o400))
}

/// Names begin with the time, so they sort by age.
fn prune(cores: &Path, kept: usize) -> io::Result<()> {
    let mut files: Vec<_> = fs::read_dir(cores)?
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.is_file() && path.extension() == Some("core".as_ref()))
        .collect();
    files.sort();
    files.iter().rev().skip(kept).try_for_each(fs::remove_file)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn only_a_plain_file_with_one_name_and_the_right_owner_is_taken() {
        let top = tempfile::tempdir().unwrap();
        let [victim, core, target] = ["victim", "core", "target"].map(|name| top.path().join(name));
        let owner = geteuid().as_raw();
        fs::write(&victim, "").unwrap();
        let mode = victim.metadata().unwrap().mode();

        symlink(&victim, &core).unwrap();
        assert!(take(&core, owner, &target).is_err());
        fs::remove_file(&core).unwrap();
        fs::hard_link(&victim, &core).unwrap();
        assert!(take(&core, owner, &target).is_err());
        assert_eq!(victim.metadata().unwrap().mode(), mode);

        fs::remove_file(&victim).unwrap();
        assert!(take(&core, owner + 1, &target).is_err());
        take(&core, owner, &target).unwrap();
        assert_eq!(target.metadata().unwrap().mode() & 0o777, 0o400);
    }
}
