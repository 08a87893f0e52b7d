//! The versions that the SDK was tested with.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

const OURS: &str = include_str!("../../../../Cargo.lock");

#[derive(Deserialize, Serialize)]
pub(super) struct Lock {
    version: Option<u32>,
    package: Vec<Package>,
}

#[derive(Deserialize, Serialize)]
struct Package {
    name: String,
    version: String,
    source: Option<String>,
    checksum: Option<String>,
    /// Each is a name, and then a version if several have that name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    dependencies: Vec<String>,
}

impl Lock {
    /// The part of this repository's lock file that the SDK leads to.
    pub(super) fn of_sdk() -> Self {
        let mut lock: Self = toml::from_str(OURS).expect("cargo wrote it");
        let mut reached = BTreeSet::new();
        let mut waiting = vec!["casemate"];
        while let Some(dependency) = waiting.pop() {
            let name = dependency.split(' ').next().unwrap_or(dependency);
            if reached.insert(name.to_owned()) {
                let packages = lock.package.iter().filter(|own| own.name == name);
                waiting.extend(
                    packages
                        .flat_map(|own| &own.dependencies)
                        .map(String::as_str),
                );
            }
        }
        lock.package.retain(|own| reached.contains(&own.name));
        lock
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.package.iter().map(|package| &*package.name)
    }

    /// Those that come from a registry or from git.
    pub(super) fn foreign_names(&self) -> impl Iterator<Item = &str> {
        let foreign = self.package.iter().filter(|own| own.source.is_some());
        foreign.map(|package| &*package.name)
    }

    /// A new project's Cargo.lock. Its first build adds what is missing, drops what is not
    /// needed, and keeps the versions of the rest.
    pub(super) fn into_seed(mut self) -> String {
        self.package.retain(|package| package.source.is_some());
        toml::to_string(&self).expect("it was read as TOML")
    }
}
