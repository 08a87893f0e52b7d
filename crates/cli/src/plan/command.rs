//! A service that is an existing HTTP server.

use std::ffi::OsStr;
use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use casemate_command::Settings;
use casemate_config::{Command, Config, Program, Service};

use crate::Result;

/// The most files under all commands' `code` that a reload looks at, since the launcher does nothing
/// else meanwhile. Each command has an equal share. Past that, every reload replaces it.
const MAX_COMPARED: usize = 200_000;

/// What tools keep beside code.
const NOT_CODE: [&str; 5] = [".git", ".hg", ".svn", ".DS_Store", "__pycache__"];

/// With no secrets yet.
pub(super) fn settings(service: &Service, command: &Command) -> Settings {
    let program = command.program.to_string_lossy().into_owned();
    Settings {
        command: [&[program], &command.arguments[..]].concat(),
        code: service.code.as_ref().map(|own| own.value.clone()),
        environment: service.env.clone(),
        secrets: Default::default(),
        may_connect: service.has_egress(),
        limits: service.limits,
        start_timeout: service.start_timeout,
        hang_timeout: service.hang_timeout,
        drain_timeout: service.drain_timeout,
    }
}

/// What its jail needs by name: `code`, and the program's own file.
pub(super) fn host_paths(service: &Service, command: &Command) -> Vec<PathBuf> {
    let code = service.code.iter().map(|own| &own.value);
    code.chain([&command.program]).cloned().collect()
}

pub(super) fn programs(config: &Config) -> impl Iterator<Item = PathBuf> {
    (config.services.iter()).filter_map(|own| match &own.program.value {
        Program::Command(command) => Some(command.program.clone()),
        _ => None,
    })
}

/// Whether a file or directory of this name under `code` is packed, and counts as a change.
pub(crate) fn is_code(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    !(NOT_CODE.contains(&&*name) || name.ends_with('~') || name.ends_with(".swp"))
}

/// Differs if the program or a file under `code` has changed, so that a reload replaces the server
/// just then.
pub(super) fn version(config: &Config, service: &Service, command: &Command) -> u64 {
    let code = service.code.iter().map(|own| &*own.value);
    let share = MAX_COMPARED / programs(config).count();
    version_of(code.chain([&*command.program]), share)
}

fn version_of<'a>(tops: impl IntoIterator<Item = &'a Path>, mut allowance: usize) -> u64 {
    let hasher = BuildHasherDefault::<DefaultHasher>::new();
    let mut unseen: Vec<_> = tops.into_iter().flat_map(Path::canonicalize).collect();
    // A sum, so that the order of a listing does not matter.
    let mut version = 0u64;
    while let Some(path) = unseen.pop() {
        let Ok(status) = path.symlink_metadata() else {
            continue;
        };
        // A jail keeps the directory that it was given, so a new one counts even if it is alike.
        let contents =
            (!status.is_dir()).then(|| (status.size(), status.ctime(), status.ctime_nsec()));
        version = version.wrapping_add(hasher.hash_one((&path, status.ino(), contents)));
        let listing = status.is_dir().then(|| fs::read_dir(&path).ok()).flatten();
        for entry in listing.into_iter().flatten().flatten() {
            if allowance == 0 {
                return hasher.hash_one(SystemTime::now());
            }
            allowance -= 1;
            unseen.extend(is_code(&entry.file_name()).then(|| entry.path()));
        }
    }
    version
}

pub(super) fn check_program(service: &Service, command: &Command) -> Result<()> {
    let shown = command.program.display();
    let (cause, help) = match command.program.metadata() {
        Ok(status) if status.is_file() && status.mode() & 0o111 != 0 => return Ok(()),
        Ok(status) if status.is_file() => (
            format!("{shown} is not executable"),
            "run `chmod +x` on it, or put its interpreter before it",
        ),
        Ok(_) => (
            format!("{shown} is not a file"),
            "begin `command` with the program; its directory is `code`",
        ),
        Err(error) => (
            format!("cannot find the program {shown}: {error}"),
            match shown.to_string().contains(' ') {
                true => "give the program, and each argument, an item of its own",
                false => "install it, or give the path that `command -v` prints for it",
            },
        ),
    };
    Err(service.program.location.error(cause, help).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changed_code_counts_and_what_tools_leave_beside_it_does_not() {
        let code = tempfile::tempdir().unwrap();
        let version = |allowance| version_of([code.path()], allowance);
        let write = |name, text| fs::write(code.path().join(name), text).unwrap();
        fs::create_dir(code.path().join("views")).unwrap();
        write("views/home.py", "one");
        let before = version(4);
        write("views/home.py~", "backup");
        fs::create_dir(code.path().join("__pycache__")).unwrap();
        assert_eq!(version(4), before);
        assert_ne!(version(3), version(3));
        write("views/home.py", "three");
        assert_ne!(version(4), before);
    }
}
