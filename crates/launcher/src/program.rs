//! Programs, as they are given to jails.
//!
//! A jail gets a private copy of its binary. So a rebuild changes nothing that is running or is
//! restarted after a crash, and the original's owner and mode do not matter.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use lddtree::DependencyAnalyzer;

use crate::Error;
use crate::error::Step;

/// Where a jail's shared libraries are, by name, wherever the host keeps them.
pub(crate) const LIBRARIES: &str = "/lib";

#[derive(Debug)]
pub(crate) struct Program {
    /// The original's file name.
    pub name: PathBuf,
    pub copy: PathBuf,
    /// From a path in the jail to a path on the host. It includes the ELF interpreter.
    pub libraries: BTreeMap<PathBuf, PathBuf>,
}

impl Program {
    pub(crate) fn stage(original: &Path, programs: &Path) -> Result<Self, Error> {
        let libraries = find_libraries(original)?;
        let copy = copy(original, programs).step(format_args!("copy {}", original.display()))?;
        let name = original.file_name().unwrap_or_default().into();
        Ok(Self {
            name,
            copy,
            libraries,
        })
    }
}

/// Removes each copy that is not `in_use`.
pub(crate) fn prune(programs: &Path, in_use: impl Fn(&Path) -> bool) -> io::Result<()> {
    for entry in fs::read_dir(programs)? {
        let path = entry?.path();
        if !in_use(&path) {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

/// The copy is named for the original's identity, so an unchanged binary is copied once.
fn copy(original: &Path, programs: &Path) -> io::Result<PathBuf> {
    let mut source = File::open(original)?;
    let status = source.metadata()?;
    let (device, inode, size) = (status.dev(), status.ino(), status.size());
    let (seconds, nanoseconds) = (status.mtime(), status.mtime_nsec());
    let copy = programs.join(format!(
        "{device:x}-{inode:x}-{size:x}-{seconds:x}-{nanoseconds:x}"
    ));
    if !copy.exists() {
        let draft = programs.join("new");
        let mut target = File::create(&draft)?;
        io::copy(&mut source, &mut target)?;
        target.set_permissions(Permissions::from_mode(0o755))?;
        target.sync_all()?;
        fs::rename(draft, &copy)?;
    }
    Ok(copy)
}

/// Reads the ELF file. `ldd` would run it.
fn find_libraries(binary: &Path) -> Result<BTreeMap<PathBuf, PathBuf>, Error> {
    let shown = binary.display();
    let tree = DependencyAnalyzer::default()
        .analyze(binary)
        .map_err(|error| {
            Error::new(format_args!(
                "cannot read {shown} as a Linux program: {error}"
            ))
            .help("name a binary that calls `casemate::serve`; a script cannot be a service")
        })?;

    let mut libraries = BTreeMap::new();
    for (name, library) in tree.libraries {
        if !library.found() {
            let cause = format!("{shown} needs the library {name:?}, which is not on this host");
            return Err(
                Error::new(cause).help("install it, or add its directory to LD_LIBRARY_PATH")
            );
        }
        libraries.insert(Path::new(LIBRARIES).join(name), library.path);
    }
    libraries.extend(
        tree.interpreter
            .map(|path| (path.clone().into(), path.into())),
    );

    // Root makes these paths inside the jail, and a binary is not trusted to keep them there.
    let escapes = |path: &&PathBuf| {
        path.is_relative() || path.components().any(|part| part == Component::ParentDir)
    };
    match libraries.keys().find(escapes) {
        Some(path) => Err(Error::new(format_args!(
            "{shown} names a library by the relative path {path:?}"
        ))
        .help("link it by name")),
        None => Ok(libraries),
    }
}
