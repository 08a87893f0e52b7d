//! What the launcher tells the adapter, and what the adapter's jail must have.

use std::collections::BTreeMap;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use casemate_wire::Encoded;
use casemate_wire::control::{RequestLimits, SecretBytes};
use serde::{Deserialize, Serialize};

/// Where a program that is named without a slash is looked for, unless `env` has a `PATH`.
pub(crate) const PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// The most files under `code` that a reload looks at. Past it, every reload replaces the service.
const MAX_COMPARED: usize = 200_000;

/// Read only at start. The member is `Role::Service`, always relayed, and its `Launch` has:
///
/// - `program: None`, `arguments: ["daemon", "command", NAME]` and `may_finish: false`;
/// - `fixed_settings`: [`Settings::fixed`], with whatever else a service's has;
/// - `grants`: `runs_programs: true`, `directories` and `syscalls` as for any service, no
///   `environment`, and `paths` with [`Settings::host_paths`] added. The server can run programs
///   from all of those.
///
/// It uses the logger, and pubd if the site has error pages. It needs routes: it can be neither a
/// filter nor a job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// Not empty, and with `{socket}` left as it is. The program is an absolute path, or a name
    /// with no slash. Resolve any other against `code`, or else the config's directory, without
    /// following links: a virtual environment's Python is one.
    pub command: Vec<String>,
    /// Absolute.
    pub code: Option<PathBuf>,
    /// The service's `env`. It is for the server alone, so it does not go in the grants.
    pub environment: BTreeMap<String, String>,
    /// Those that it is granted. Each becomes a file in `$CASEMATE_SECRETS`.
    pub secrets: BTreeMap<String, SecretBytes>,
    pub limits: RequestLimits,
    /// The member's own timeouts, so that the adapter can act before the launcher does.
    pub start_timeout: Duration,
    /// Likewise.
    pub drain_timeout: Duration,
}

impl Settings {
    /// What the jail needs beyond the system's files: `code`, and the directory of a program that
    /// is elsewhere. If that directory holds the site's, as the config's own does, it is only the
    /// program.
    pub fn host_paths(&self, site_directory: &Path) -> Vec<PathBuf> {
        let is_there = |directory: &Path| {
            std::env::split_paths(PATH)
                .chain(self.code.clone())
                .any(|known| directory.starts_with(known))
        };
        let own = self.program().and_then(|program| match program.parent()? {
            directory if is_there(directory) => None,
            directory if site_directory.starts_with(directory) => Some(program),
            directory => Some(directory),
        });
        let paths = self.code.as_deref().into_iter().chain(own);
        paths.map(Path::to_owned).collect()
    }

    /// Differs if the settings do, or if the program or a file under `code` has changed, so that a
    /// reload replaces the server just then.
    pub fn fixed(&self) -> Encoded {
        let mut files = DefaultHasher::new();
        let tops = self.code.as_deref().into_iter().chain(self.program());
        let mut unseen: Vec<_> = tops.flat_map(Path::canonicalize).collect();
        let mut seen = 0;
        while let Some(path) = unseen.pop() {
            seen += 1;
            if seen > MAX_COMPARED {
                std::time::SystemTime::now().hash(&mut files);
                break;
            }
            let Ok(status) = path.symlink_metadata() else {
                continue;
            };
            // A jail keeps the directory that it was given, so a new one counts even if it is alike.
            (&path, status.ino()).hash(&mut files);
            if status.is_dir() {
                let entries = fs::read_dir(&path).into_iter().flatten().flatten();
                let start = unseen.len();
                unseen.extend(entries.map(|entry| entry.path()).filter(|it| is_code(it)));
                unseen[start..].sort();
            } else {
                (status.size(), status.ctime(), status.ctime_nsec()).hash(&mut files);
            }
        }
        Encoded::new(&(self, files.finish()))
    }

    fn program(&self) -> Option<&Path> {
        let program = Path::new(self.command.first()?);
        program.is_absolute().then_some(program)
    }
}

/// Tools write the others as they go.
fn is_code(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    !([".git", "__pycache__"].contains(&&*name) || name.ends_with('~') || name.ends_with(".swp"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(program: &str, code: Option<&Path>) -> Settings {
        Settings {
            command: vec![program.to_owned()],
            code: code.map(Path::to_owned),
            environment: BTreeMap::new(),
            secrets: BTreeMap::new(),
            limits: RequestLimits::default(),
            start_timeout: Duration::ZERO,
            drain_timeout: Duration::ZERO,
        }
    }

    #[test]
    fn a_program_brings_its_directory_unless_the_site_is_in_it() {
        let paths = |program| {
            let code = Path::new("/srv/site/app");
            let paths = settings(program, Some(code)).host_paths("/srv/site".as_ref());
            assert_eq!(paths[0], code);
            paths.get(1).map(|path| path.display().to_string())
        };
        for program in ["node", "/usr/bin/node", "/srv/site/app/venv/bin/python"] {
            assert_eq!(paths(program), None);
        }
        assert_eq!(paths("/opt/shop/server").unwrap(), "/opt/shop");
        assert_eq!(paths("/srv/site/server").unwrap(), "/srv/site/server");
        assert_eq!(paths("/srv/server").unwrap(), "/srv/server");
    }

    #[test]
    fn changed_code_counts_and_what_tools_leave_beside_it_does_not() {
        let code = tempfile::tempdir().unwrap();
        let settings = settings("python3", Some(code.path()));
        let write = |name, text| fs::write(code.path().join(name), text).unwrap();
        fs::create_dir(code.path().join("views")).unwrap();
        write("views/home.py", "one");
        let before = settings.fixed();
        write("views/home.py~", "backup");
        fs::create_dir(code.path().join("__pycache__")).unwrap();
        assert!(settings.fixed() == before);
        write("views/home.py", "three");
        assert!(settings.fixed() != before);
    }
}
