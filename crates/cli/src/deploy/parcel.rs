//! Compares and copies the files of one parcel, never holding a whole one in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, Permissions};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use fs_err as fs;
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};

use super::destination::{OPEN_DIRECTORY, PROGRAM, TEXT};
use crate::Result;

/// Each file's name in the parcel, and the path of its source, which leads through no link.
pub(super) type Files = BTreeMap<PathBuf, PathBuf>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Modes {
    /// No source may be a link.
    All(u32),
    /// A program stays a program, and a link a link.
    OfSources,
}

impl Modes {
    /// `None` if it is to be a link.
    fn of(self, source: &Path) -> io::Result<Option<u32>> {
        let status = match self {
            Self::All(mode) => return Ok(Some(mode)),
            Self::OfSources => source.symlink_metadata()?,
        };
        let mode = if status.mode() & 0o100 == 0 {
            TEXT
        } else {
            PROGRAM
        };
        Ok((!status.is_symlink()).then_some(mode))
    }
}

/// Each under its own name, with no directory.
pub(super) fn side_by_side(sources: &[PathBuf]) -> Result<Files> {
    let named = sources.iter().map(|source| {
        let name = source.file_name().unwrap_or_default();
        Ok((name.into(), fs::canonicalize(source)?))
    });
    named.collect()
}

/// Whether `parcel` has copies of `files`, and nothing else.
pub(super) fn holds(parcel: &Path, files: &Files, modes: Modes) -> Result<bool> {
    if count(parcel)? != files.len() {
        return Ok(false);
    }
    for (name, source) in files {
        let own = parcel.join(name);
        let has = |mode| (own.metadata()).is_ok_and(|own| own.mode() & 0o777 == mode);
        let is_same = modes.of(source).and_then(|mode| match mode {
            Some(mode) => Ok(is_copy(&own, source)? && has(mode)),
            None => Ok(own.read_link().ok() == Some(source.read_link()?)),
        });
        if !is_same.map_err(|error| failure(source, &error))? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Fills the empty `parcel`, which takes the place of `earlier`. It is all on the disk at the end.
pub(super) fn fill(
    parcel: &Path,
    files: &Files,
    modes: Modes,
    earlier: Option<&Path>,
) -> Result<()> {
    let parents = files.keys().flat_map(|name| name.ancestors().skip(1));
    let directories: BTreeSet<_> = parents.map(|name| parcel.join(name)).collect();
    for directory in directories.iter().filter(|own| *own != parcel) {
        fs::create_dir(directory)?;
        fs::set_permissions(directory, Permissions::from_mode(OPEN_DIRECTORY))?;
    }
    let now = SystemTime::now();
    for (name, source) in files {
        let earlier = earlier.map(|parcel| parcel.join(name));
        let copied = modes.of(source).and_then(|mode| match mode {
            Some(mode) => copy(source, &parcel.join(name), mode, earlier.as_deref(), now),
            None => symlink(source.read_link()?, parcel.join(name)),
        });
        copied.map_err(|error| failure(source, &error))?;
    }
    for directory in directories {
        fs::File::open(directory)?.sync_all()?;
    }
    Ok(())
}

/// Caches judge a static file by its time. So the time changes when the content does, and only
/// then, whatever a checkout or a build has done to that of the source.
fn copy(
    source: &Path,
    to: &Path,
    mode: u32,
    earlier: Option<&Path>,
    now: SystemTime,
) -> io::Result<()> {
    let mut from = open(source)?;
    let mut modified = from.metadata()?.modified()?;
    if let Some(earlier) = earlier.filter(|earlier| earlier.is_file()) {
        let before = earlier.metadata()?.modified()?;
        // Last-Modified counts in whole seconds.
        let later = before + Duration::from_secs(1);
        if is_copy(earlier, source)? {
            modified = before;
        } else if modified < later {
            modified = now.max(later);
        }
    }
    let mut copy = File::create_new(to)?;
    copy.set_permissions(Permissions::from_mode(mode))?;
    io::copy(&mut from, &mut copy)?;
    copy.set_modified(modified)?;
    copy.sync_all()
}

fn is_copy(copy: &Path, source: &Path) -> io::Result<bool> {
    let source = open(source)?;
    let length = source.metadata()?.len();
    if !(copy.symlink_metadata()).is_ok_and(|own| own.is_file() && own.len() == length) {
        return Ok(false);
    }
    let (mut one, mut other) = (BufReader::new(File::open(copy)?), BufReader::new(source));
    loop {
        let (ones, others) = (one.fill_buf()?, other.fill_buf()?);
        let shared = ones.len().min(others.len());
        if shared == 0 || ones[..shared] != others[..shared] {
            return Ok(ones.is_empty() && others.is_empty());
        }
        one.consume(shared);
        other.consume(shared);
    }
}

/// Root may be copying another user's tree, where a file can become a link once it is listed.
fn open(source: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(openat2(
        CWD,
        source,
        flags,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    )?);
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok(file)
}

/// Of all that is under `directory`, but for directories.
fn count(directory: &Path) -> Result<usize> {
    let each = fs::read_dir(directory)?.map(|entry| {
        let entry = entry?;
        match entry.file_type()?.is_dir() {
            true => count(&entry.path()),
            false => Ok(1),
        }
    });
    each.sum()
}

fn failure(source: &Path, error: &io::Error) -> String {
    let help = "let this user read it, and check that the destination has room";
    format!("cannot pack {source:?}: {error}\nhelp: {help}")
}
