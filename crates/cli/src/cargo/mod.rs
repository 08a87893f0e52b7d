//! Finds each service's binary, without running cargo.
//!
//! For `dev`, `new` and `add`, which alone run it: `metadata` is what it says of a workspace, and
//! `sudo` is whom it runs as.

pub(crate) mod metadata;
pub(crate) mod sudo;

use std::path::{Path, PathBuf};

use casemate_config::{Config, Located, Program};

use crate::Result;

/// For each of the config's services. A static service has none, and nor has a command.
pub(crate) type Binaries = Vec<Option<PathBuf>>;

/// Where a release build has left the binaries.
pub(crate) fn find(config: &Config) -> Result<Binaries> {
    let target = match std::env::var_os("CARGO_TARGET_DIR") {
        Some(target) => PathBuf::from(target),
        None => workspace_root(&config.directory).join("target"),
    };
    let binary = |program: &Located<Program>| {
        let (path, help) = match &program.value {
            Program::Static(_) | Program::Command(_) => return Ok(None),
            Program::Binary(path) => (
                path.clone(),
                "build it; paths are relative to the config".to_owned(),
            ),
            Program::Package(name) => (
                target.join("release").join(name),
                format!(
                    "run `cargo build --release -p {name}`, or use `casemate dev`, which builds it"
                ),
            ),
        };
        match path.is_file() {
            true => Ok(Some(path)),
            false => Err(program
                .location
                .error(format_args!("there is no file {}", path.display()), help)
                .into()),
        }
    };
    config
        .services
        .iter()
        .map(|service| binary(&service.program))
        .collect()
}

/// The nearest directory whose manifest has a `[workspace]`, or else the nearest with a manifest.
pub(crate) fn workspace_root(start: &Path) -> PathBuf {
    let start = start.canonicalize().unwrap_or_else(|_| start.to_owned());
    let manifests: Vec<(&Path, toml::Table)> = (start.ancestors())
        .filter_map(|directory| {
            let text = std::fs::read_to_string(directory.join("Cargo.toml")).ok()?;
            Some((directory, text.parse().ok()?))
        })
        .collect();
    let root = manifests
        .iter()
        .find(|(_, manifest)| manifest.contains_key("workspace"));
    root.or(manifests.first())
        .map_or(&*start, |(directory, _)| directory)
        .to_owned()
}
