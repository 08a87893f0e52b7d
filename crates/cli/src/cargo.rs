//! Finds each service's binary, or has cargo build it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use casemate_config::{Config, Located, Program};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::Result;

/// For each of the config's services.
pub(crate) type Binaries = Vec<PathBuf>;

/// Where a release build has left the binaries.
pub(crate) fn find(config: &Config) -> Result<Binaries> {
    let target = match std::env::var_os("CARGO_TARGET_DIR") {
        Some(target) => PathBuf::from(target),
        None => workspace_root(&config.directory).join("target"),
    };
    resolve(config, |package| Some(target.join("release").join(package)))
}

/// Builds the site's packages together, so that they share their dependencies.
pub(crate) fn build(config: &Config, profile: &str) -> Result<Binaries> {
    let wanted: Vec<_> = config
        .services
        .iter()
        .filter_map(|service| package(&service.program))
        .collect();
    if wanted.is_empty() {
        return resolve(config, |_| None);
    }
    let workspace: Vec<Metadata> = cargo(config, ["metadata", "--format-version=1", "--no-deps"])?;
    let packages: Vec<_> = workspace
        .into_iter()
        .flat_map(|metadata| metadata.packages)
        .collect();

    let mut arguments = vec![
        "build",
        "--message-format=json-render-diagnostics",
        "--profile",
        profile,
    ];
    for name in &wanted {
        if !packages
            .iter()
            .any(|package| package.has_binary_named(name.value))
        {
            let cause = format!(
                "the workspace has no package `{}` with a binary of that name",
                name.value
            );
            let help = "give the `name` in the service's Cargo.toml, and list it in the workspace's `members`";
            return Err(name.location.error(cause, help).into());
        }
        arguments.extend(["--package", name.value, "--bin", name.value]);
    }
    let messages: Vec<Message> = cargo(config, arguments)?;
    let built: BTreeMap<_, _> = messages
        .into_iter()
        .filter_map(|message| Some((message.target?.name, message.executable?)))
        .collect();
    resolve(config, |package| built.get(package).cloned())
}

fn package(program: &Located<Program>) -> Option<Located<&str>> {
    let Program::Package(name) = &program.value else {
        return None;
    };
    Some(Located {
        value: name,
        location: program.location.clone(),
    })
}

fn resolve(config: &Config, built: impl Fn(&str) -> Option<PathBuf>) -> Result<Binaries> {
    let binary = |program: &Located<Program>| {
        let (path, help) = match &program.value {
            Program::Binary(path) => (
                path.clone(),
                "build it; paths are relative to the config".to_owned(),
            ),
            Program::Package(name) => (
                built(name).unwrap_or_else(|| name.into()),
                format!(
                    "run `cargo build --release -p {name}`, or use `casemate dev`, which builds it"
                ),
            ),
        };
        match path.is_file() {
            true => Ok(path),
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
fn workspace_root(start: &Path) -> PathBuf {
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

/// Runs cargo beside the config, with its messages on the terminal, and reads the JSON it prints.
fn cargo<'a, T: DeserializeOwned>(
    config: &Config,
    arguments: impl IntoIterator<Item = &'a str>,
) -> Result<Vec<T>> {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // `cargo run` sets these. A build script that watches them, as ring's does, would run again.
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"]
            .iter()
            .any(|own| name.to_string_lossy().starts_with(own))
        {
            command.env_remove(name);
        }
    }
    command
        .args(arguments)
        .current_dir(&config.directory)
        .stderr(Stdio::inherit());
    let output = command.output().map_err(|error| {
        format!("cannot run cargo: {error}\nhelp: put it on the PATH, or build first and use `casemate run`")
    })?;
    if !output.status.success() {
        return Err(
            "cargo could not build the site's packages\nhelp: its own message, above, says why"
                .into(),
        );
    }
    // A procedural macro can print other lines among cargo's.
    let lines = output.stdout.split(|&byte| byte == b'\n');
    Ok(lines
        .filter_map(|line| serde_json::from_slice(line).ok())
        .collect())
}

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    targets: Vec<Target>,
}

impl Package {
    fn has_binary_named(&self, name: &str) -> bool {
        self.name == name
            && self
                .targets
                .iter()
                .any(|target| target.name == name && target.kind == ["bin"])
    }
}

#[derive(Deserialize)]
struct Target {
    name: String,
    kind: Vec<String>,
}

#[derive(Deserialize)]
struct Message {
    target: Option<Target>,
    executable: Option<PathBuf>,
}
