//! The cargo workspace that a service's crate joins.

use std::path::{Component, Path, PathBuf};

use toml_edit::{Array, Item};

use super::changes::Changes;
use super::document::{self, Document};
use super::lock::Lock;
use super::sdk::Sdk;
use super::{name, shown};
use crate::Result;
use crate::cargo::metadata::{Dependency, Metadata, Package};
use crate::cargo::sudo::Invoker;

const MANIFEST: &str = include_str!("../../scaffold/site/Cargo.toml.in");

pub(super) struct Workspace {
    pub root: PathBuf,
    packages: Vec<Package>,
    manifest: Document,
    is_new: bool,
}

impl Workspace {
    /// One that has no files yet.
    pub(super) fn new(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            packages: Vec::new(),
            manifest: Document::parse(MANIFEST).expect("it is TOML"),
            is_new: true,
        }
    }

    /// The one in which `dev` would build the site in this directory, or else a new one there.
    pub(super) fn around(site: &Path, invoker: &Invoker) -> Result<Self> {
        if !(site.ancestors()).any(|directory| directory.join("Cargo.toml").exists()) {
            return Ok(Self::new(site));
        }
        let metadata = metadata(site, invoker)?;
        Ok(Self {
            manifest: Document::read(&metadata.workspace_root.join("Cargo.toml"))?,
            root: metadata.workspace_root,
            packages: metadata.packages,
            is_new: false,
        })
    }

    pub(super) fn directory_of(&self, package: &str) -> Option<&Path> {
        let package = self.packages.iter().find(|own| own.name == package)?;
        Some(package.directory())
    }

    /// Cargo's `--package` cannot tell a member from a dependency of the same name.
    pub(super) fn check_unused(&self, name: &str) -> Result<()> {
        let packages = || self.packages.iter();
        let members = packages().map(|package| &*package.name);
        name::check_unused(name, members, "a package in this workspace")?;
        let binaries = packages().flat_map(Package::binaries);
        name::check_unused(name, binaries, "a binary in this workspace")?;

        let of_sdk = Lock::of_sdk();
        let locked = std::fs::read_to_string(self.root.join("Cargo.lock")).unwrap_or_default();
        let locked: Option<Lock> = toml::from_str(&locked).ok();
        let dependencies = (packages().flat_map(|package| &package.dependencies))
            .map(|dependency| &*dependency.name)
            .chain(of_sdk.names())
            .chain(locked.iter().flat_map(Lock::foreign_names));
        name::check_unused(name, dependencies, "a crate that the site depends on")
    }

    /// Sees that members can inherit `casemate`. A workspace has one SDK, so `flag` is only for
    /// one that has none.
    pub(super) fn depend_on_sdk(&mut self, flag: Option<&str>) -> Result<()> {
        let mut all = self.packages.iter().flat_map(|own| &own.dependencies);
        let used = all.find(|dependency| dependency.name == "casemate");
        let shared = self.manifest.table(&["workspace", "dependencies"])?;
        let is_shared = shared.contains_key("casemate");
        if flag.is_some() && (is_shared || used.is_some()) {
            return Err(format!(
                "the workspace already depends on the SDK\n  --> {}\nhelp: leave out `--sdk`",
                shown(self.root.join("Cargo.toml"))
            )
            .into());
        }
        if !is_shared {
            let sdk = used.map_or_else(|| Sdk::choose(flag), |used| used.as_sdk(&self.root))?;
            shared.insert("casemate", Item::Value(sdk.dependency()));
            if self.is_new {
                shared.sort_values();
            }
        }
        Ok(())
    }

    /// Writes a crate and the manifest, so that cargo accepts the workspace after each step.
    pub(super) fn add_member(
        mut self,
        directory: &Path,
        files: &[(&str, String)],
        changes: &mut Changes,
    ) -> Result<()> {
        let member = relative(&self.root, directory)?;
        let workspace = self.manifest.table(&["workspace"])?;
        let members = (workspace.entry("members")).or_insert(toml_edit::value(Array::new()));
        let members = (members.as_array_mut()).expect("cargo has accepted it");
        let pattern = Path::new(&member).with_file_name("*");
        let is_listed = (members.iter().filter_map(|listed| listed.as_str()))
            .any(|listed| Path::new(listed.trim_start_matches("./")) == pattern);
        if !is_listed {
            document::push(members, &member);
        }

        let (path, text) = (self.root.join("Cargo.toml"), self.manifest.text());
        if is_listed {
            changes.replace(&path, &text)?;
            return changes.tree(directory, files, &self.root);
        }
        changes.tree(directory, files, &self.root)?;
        if !self.is_new {
            return changes.replace(&path, &text);
        }
        changes.file(&self.root.join("Cargo.lock"), &Lock::of_sdk().into_seed())?;
        changes.file(&path, &text)
    }
}

impl Dependency {
    /// As the manifest in `root` would name it.
    fn as_sdk(&self, root: &Path) -> Result<Sdk> {
        if let Some(path) = &self.path {
            return Ok(Sdk::Path(match Path::new(path).starts_with(root) {
                true => relative(root, Path::new(path))?,
                false => path.clone(),
            }));
        }
        let source = (self
            .source
            .as_deref()
            .and_then(|own| own.strip_prefix("git+")))
        .ok_or(
            "the workspace gets `casemate` from neither a path nor git\n\
             help: copy that line to `[workspace.dependencies]` in its Cargo.toml",
        )?;
        let (url, query) = source.split_once('?').unwrap_or((source, ""));
        let decoded = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy();
        Ok(Sdk::Git {
            url: url.to_owned(),
            reference: (query.split_once('='))
                .map(|(key, value)| (key.into(), decoded(value).into())),
        })
    }
}

fn metadata(site: &Path, invoker: &Invoker) -> Result<Metadata> {
    let output = Metadata::ask(invoker.cargo(), site)
        .current_dir(site)
        .stderr(std::process::Stdio::inherit())
        .output()
        .map_err(|error| format!("cannot run cargo: {error}\nhelp: put it on the PATH"))?;
    Ok(Metadata::parse(&output.stdout).ok_or(
        "cargo could not read the site's workspace\nhelp: its own message, above, says why",
    )?)
}

/// The way from one absolute directory to an absolute path. Neither has `..` in it.
pub(super) fn relative(from: &Path, to: &Path) -> Result<String> {
    let pairs = from.components().zip(to.components());
    let shared = pairs.take_while(|(ours, theirs)| ours == theirs).count();
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    let path: PathBuf = up.chain(to.components().skip(shared)).collect();
    Ok(path.into_os_string().into_string().map_err(|path| {
        format!(
            "cargo needs paths in UTF-8, and {} is not\nhelp: rename it",
            shown(path)
        )
    })?)
}
