//! What `cargo metadata` says of a workspace.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;

#[derive(Deserialize)]
pub(crate) struct Metadata {
    pub packages: Vec<Package>,
    pub workspace_root: PathBuf,
    pub target_directory: PathBuf,
    pub build_directory: PathBuf,
}

#[derive(Deserialize)]
pub(crate) struct Package {
    pub name: String,
    manifest_path: PathBuf,
    pub targets: Vec<Target>,
    pub dependencies: Vec<Dependency>,
}

#[derive(Deserialize)]
pub(crate) struct Dependency {
    pub name: String,
    pub kind: Option<String>,
    pub path: Option<String>,
    /// Such as `git+URL?rev=REVISION`.
    pub source: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Target {
    pub name: String,
    kind: Vec<String>,
}

impl Metadata {
    /// Has `cargo` describe the workspace around `directory`. It will build nothing, fetch nothing
    /// and write nothing.
    pub(crate) fn ask(mut cargo: Command, directory: &Path) -> Command {
        let mut manifests = directory.ancestors().map(|own| own.join("Cargo.toml"));
        let nearest = manifests.find(|own| own.exists());
        cargo.args(["metadata", "--format-version=1", "--no-deps"]);
        cargo.arg("--manifest-path");
        cargo.arg(nearest.unwrap_or_else(|| directory.join("Cargo.toml")));
        cargo
    }

    pub(crate) fn parse(answer: &[u8]) -> Option<Self> {
        serde_json::from_slice(answer).ok()
    }
}

impl Package {
    pub(crate) fn directory(&self) -> &Path {
        self.manifest_path.parent().unwrap_or(&self.manifest_path)
    }

    pub(crate) fn binaries(&self) -> impl Iterator<Item = &str> {
        let binaries = self.targets.iter().filter(|own| own.kind == ["bin"]);
        binaries.map(|own| &*own.name)
    }
}
