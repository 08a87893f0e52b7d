//! One build of the site's packages. They are always built together: cargo unifies the features of
//! what it is asked for, so a smaller set would compile their dependencies again.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::SystemTime;

use casemate_config::{Config, Location, Program};
use serde::Deserialize;

use super::code::Code;
use super::leash::{self, Leash};
use super::shelf::Shelf;
use super::snapshot::tidy;
use crate::cargo::metadata::{Metadata, Package, Target};
use crate::cargo::workspace_root;

/// What `procedures!` expands to reads this. Cargo sees a changed or removed SQL file by itself,
/// but only this tells it of a new one.
const SQL_FILES: &str = "CASEMATE_SQL_FILES";

/// All of the config that a build depends on.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Recipe {
    directory: PathBuf,
    profile: String,
    packages: BTreeSet<String>,
    procedures: BTreeSet<PathBuf>,
}

pub(super) enum Failure {
    /// Cargo has said why.
    Shown,
    Unshown(String),
    /// No edit can help.
    NoCargo,
}

pub(super) struct Build {
    pub recipe: Recipe,
    /// Where the config names each package.
    places: BTreeMap<String, Location>,
    leash: Leash,
    pub code: Code,
    /// What changed before this, cargo has seen.
    pub began: SystemTime,
    /// The lock file as cargo left it, if it got that far.
    pub lock: Option<Vec<u8>>,
}

impl Recipe {
    pub(super) fn new(config: &Config, profile: Option<&str>) -> Self {
        let procedures = config.databases.iter().map(|own| &own.procedures.value);
        Self {
            directory: tidy(&config.directory),
            profile: (profile.or(config.dev.profile.as_deref()).unwrap_or("dev")).to_owned(),
            packages: places(config).into_keys().collect(),
            procedures: procedures.cloned().collect(),
        }
    }

    fn digest_of_sql_names(&self) -> String {
        let mut digest = DefaultHasher::new();
        for directory in &self.procedures {
            let files = casemate_procedures::sql_files(directory).unwrap_or_default();
            files.hash(&mut digest);
        }
        format!("{:016x}", digest.finish())
    }
}

fn places(config: &Config) -> BTreeMap<String, Location> {
    let programs = config.services.iter().map(|service| &service.program);
    let places = programs.filter_map(|program| match &program.value {
        Program::Package(name) => Some((name.clone(), program.location.clone())),
        _ => None,
    });
    places.collect()
}

impl Build {
    pub(super) fn new(config: &Config, profile: Option<&str>, leash: Leash) -> Self {
        Self {
            recipe: Recipe::new(config, profile),
            places: places(config),
            leash,
            code: Code::default(),
            began: SystemTime::now(),
            lock: None,
        }
    }

    /// However it ends, `code` then has what to watch.
    pub(super) fn run(&mut self, shelf: &Shelf) -> Result<(), Failure> {
        if self.recipe.packages.is_empty() {
            return Ok(());
        }
        let start = self.recipe.directory.clone();
        let workspace = self.survey(&start, Stdio::inherit());
        let root = (workspace.as_ref())
            .map_or_else(|_| workspace_root(&start), |own| own.workspace_root.clone());
        self.code.add_workspace(&start, &root);
        self.code.outputs.insert(root.join("target"));
        let workspace = workspace.and_then(|own| self.check(own));
        let workspace = workspace.inspect_err(|_| _ = self.code.suspects.insert(root.clone()))?;

        let binaries = self.compile().inspect_err(|_| self.suspect(workspace))?;
        for (package, binary) in binaries {
            (self.code.add_sources_of(&binary, &root))
                .and_then(|()| shelf.put(&package, &binary))
                .map_err(|error| Failure::Unshown(error.to_string()))?;
        }
        Ok(())
    }

    fn survey(&self, directory: &Path, errors: Stdio) -> Result<Metadata, Failure> {
        let mut cargo = Metadata::ask(leash::cargo(), directory);
        cargo.stderr(errors);
        let mut workspace = None;
        self.cargo(cargo, |line| workspace = Metadata::parse(line))?;
        workspace.ok_or_else(|| Failure::Unshown("cannot read what `cargo metadata` says".into()))
    }

    fn check(&mut self, workspace: Metadata) -> Result<Metadata, Failure> {
        let outputs = [&workspace.target_directory, &workspace.build_directory];
        self.code.outputs.extend(outputs.map(|own| tidy(own)));
        for (name, place) in &self.places {
            let is_it = |own: &Package| own.name == *name && own.binaries().any(|own| own == name);
            if !workspace.packages.iter().any(is_it) {
                let cause =
                    format!("the workspace has no package `{name}` with a binary of that name");
                let help = "give the `name` in the service's Cargo.toml, and list it in the \
                            workspace's `members`";
                return Err(Failure::Unshown(place.error(cause, help).to_string()));
            }
        }
        Ok(workspace)
    }

    fn compile(&mut self) -> Result<BTreeMap<String, PathBuf>, Failure> {
        let mut cargo = leash::cargo();
        cargo.args(["build", "--message-format=json-render-diagnostics"]);
        cargo.arg(format!("--profile={}", self.recipe.profile));
        cargo.env(SQL_FILES, self.recipe.digest_of_sql_names());
        for name in &self.recipe.packages {
            cargo.args(["--package", name, "--bin", name]);
        }
        let read_lock = || std::fs::read(self.code.lock.as_ref()?).ok();
        let (mut artifacts, mut lock) = (Vec::<Artifact>::new(), None);
        let result = self.cargo(cargo, |line| {
            lock.get_or_insert_with(read_lock);
            // A procedural macro can print other lines among cargo's.
            artifacts.extend(serde_json::from_slice(line));
        });
        self.lock = lock.unwrap_or_else(read_lock);

        let mut binaries = BTreeMap::new();
        for artifact in artifacts {
            if artifact.package_id.starts_with("path+") {
                self.code.add_package(directory_of(&artifact.manifest_path));
            }
            binaries.extend(artifact.executable.map(|own| (artifact.target.name, own)));
        }
        result.map(|()| binaries)
    }

    /// The site's packages, and all that they depend on by path.
    fn suspect(&mut self, workspace: Metadata) {
        let mut packages = workspace.packages;
        let own = (packages.iter()).filter(|own| self.recipe.packages.contains(&own.name));
        let mut waiting: Vec<_> = own.map(|own| own.directory().to_owned()).collect();
        while let Some(directory) = waiting.pop() {
            if !self.code.suspects.insert(directory.clone()) {
                continue;
            }
            self.code.add_package(&directory);
            if !packages.iter().any(|own| own.directory() == directory)
                && let Ok(other) = self.survey(&directory, Stdio::null())
            {
                packages.extend(other.packages);
            }
            let found = packages.iter().filter(|own| own.directory() == directory);
            let dependencies = found.flat_map(|own| &own.dependencies);
            let built = dependencies.filter(|own| own.kind.as_deref() != Some("dev"));
            waiting.extend(built.filter_map(|own| own.path.as_ref().map(PathBuf::from)));
        }
    }

    /// Runs beside the config.
    fn cargo(&self, mut cargo: Command, read: impl FnMut(&[u8])) -> Result<(), Failure> {
        cargo.current_dir(&self.recipe.directory);
        match self.leash.run(cargo, read).map(|status| status.code()) {
            Ok(Some(0)) => Ok(()),
            Ok(Some(code)) if code == i32::from(leash::NO_CARGO) => Err(Failure::NoCargo),
            Ok(_) => Err(Failure::Shown),
            Err(error) => Err(Failure::Unshown(format!("cannot run cargo: {error}"))),
        }
    }
}

fn directory_of(manifest: &Path) -> &Path {
    manifest.parent().unwrap_or(manifest)
}

#[derive(Deserialize)]
struct Artifact {
    package_id: String,
    manifest_path: PathBuf,
    target: Target,
    executable: Option<PathBuf>,
}
