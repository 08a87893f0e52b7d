//! Which files matter to a site, and what a change to each calls for.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use casemate_config::{Config, Program, SecretSource, StaticRoot};

use super::agenda::Need;
use super::code::Code;
use super::snapshot::{Change, Scope, tidy};
use crate::plan::tls;

/// The most bytes of a file that is read to see whether it has really changed.
const MAX_ECHO: u64 = 64 * 1024 * 1024;

#[derive(Default)]
pub(super) struct Inputs {
    /// The config, and its overlay.
    config: Vec<PathBuf>,
    site: SiteFiles,
    pub code: Code,
    /// Of each file whose last change was during a build.
    digests: BTreeMap<PathBuf, u64>,
}

/// What the last good config names.
#[derive(Default)]
struct SiteFiles {
    /// And certificates.
    secrets: Vec<PathBuf>,
    /// Those that `dev` does not build.
    binaries: Vec<PathBuf>,
    procedures: Vec<PathBuf>,
    migrations: Vec<PathBuf>,
    templates: Option<PathBuf>,
    /// By service.
    statics: BTreeMap<String, PathBuf>,
    /// By service, the `code` of a command.
    commands: BTreeMap<String, PathBuf>,
    /// Where the running site writes.
    outputs: Vec<PathBuf>,
}

impl Inputs {
    /// Each path is absolute.
    pub(super) fn new(config: &[PathBuf]) -> Self {
        Self {
            config: config.iter().map(|own| tidy(own)).collect(),
            ..Self::default()
        }
    }

    pub(super) fn follow(&mut self, config: &Config, state: &Path) {
        let secrets = config
            .secrets
            .iter()
            .filter_map(|own| match &own.source.value {
                SecretSource::File(file) => Some(tidy(file)),
                SecretSource::Credential(_) => None,
            });
        let statics = config
            .services
            .iter()
            .filter_map(|own| match &own.program.value {
                Program::Static(files) => match &files.root {
                    StaticRoot::Path(path) => Some((own.name.to_string(), tidy(path))),
                    StaticRoot::Directory(_) => None,
                },
                _ => None,
            });
        let binaries = (config.services.iter()).filter_map(|own| match &own.program.value {
            Program::Binary(path) => Some(tidy(path)),
            _ => None,
        });
        let chains = tls::files(config).map(|(chain, _)| tidy(&chain.value));
        let commands = (config.services.iter())
            .filter_map(|own| Some((own.name.to_string(), tidy(&own.code.as_ref()?.value))));
        let databases = config.databases.iter();
        let shared = config.directories.iter().flat_map(|own| &own.path);
        let outputs = shared.map(|own| &own.value).chain(&config.log.directory);
        self.site = SiteFiles {
            secrets: secrets.chain(chains).collect(),
            binaries: binaries.collect(),
            procedures: databases
                .clone()
                .map(|own| tidy(&own.procedures.value))
                .collect(),
            migrations: (databases.flat_map(|own| &own.migrations))
                .map(|own| tidy(&own.value))
                .collect(),
            templates: config
                .has_publisher()
                .then(|| tidy(&config.templates.value)),
            statics: statics.collect(),
            commands: commands.collect(),
            outputs: outputs
                .map(|own| tidy(own))
                .chain([state.to_owned()])
                .collect(),
        };
    }

    pub(super) fn scope(&self) -> Scope {
        let (site, code) = (&self.site, &self.code);
        let (directories, files): (Vec<_>, Vec<_>) =
            code.known.iter().partition(|own| own.is_dir());
        let entries = (self.config.iter().chain(&site.secrets)).chain(site.statics.values());
        let trees = (site.procedures.iter().chain(&site.migrations)).chain(&site.templates);
        let skipped = (site.outputs.iter().chain(&code.outputs)).chain(site.statics.values());
        Scope {
            home: self.config[0]
                .parent()
                .unwrap_or(&self.config[0])
                .to_owned(),
            entries: entries
                .chain(&site.binaries)
                .chain(site.commands.values())
                .chain(files)
                .cloned()
                .collect(),
            trees: trees
                .chain(site.commands.values())
                .chain(directories)
                .chain(&code.suspects)
                .cloned()
                .collect(),
            skipped: skipped.cloned().collect(),
        }
    }

    pub(super) fn is_config(&self, path: &Path) -> bool {
        self.config.iter().any(|own| own == path)
    }

    /// What it calls for that need not wait for a build.
    pub(super) fn prompt_needs(&self, path: &Path) -> Vec<Need> {
        // One that is missing is about to be put back, and a restart would only fail.
        let replaced =
            (self.site.statics.iter()).filter(|(_, root)| *root == path && path.is_dir());
        let is_code = |within: &Path| within.iter().all(crate::plan::is_code);
        let edited = (self.site.commands.iter())
            .filter(|(_, code)| path.strip_prefix(code).is_ok_and(is_code) && code.is_dir());
        let restarts = (replaced.chain(edited)).map(|(service, _)| Need::Restart(service.clone()));
        restarts
            .chain(self.is_template(path).then_some(Need::Publish))
            .collect()
    }

    /// The rest, unless it is the config. A build that ran meanwhile may have made the change.
    pub(super) fn need(&self, change: &Change, was_building: bool) -> Option<Need> {
        let (site, path) = (&self.site, change.path.as_path());
        let is_sql_in = |directories: &[PathBuf]| {
            path.extension()
                .is_some_and(|own| own.eq_ignore_ascii_case("sql"))
                && directories.iter().any(|own| path.parent() == Some(own))
        };
        if is_sql_in(&site.procedures) || path.ancestors().any(|own| self.code.known.contains(own))
        {
            return Some(Need::Build);
        }
        if is_sql_in(&site.migrations) || site.secrets.iter().any(|own| own == path) {
            return Some(Need::Reload);
        }
        if site.binaries.iter().any(|own| own == path) {
            return Some(Need::Retry);
        }
        let is_suspect = path.ancestors().any(|own| self.code.suspects.contains(own))
            && !self.is_template(path)
            && !site.commands.values().any(|own| path.starts_with(own))
            && !site.statics.values().any(|own| own == path);
        // A file that each failed build writes, such as a log of it, must not start the next.
        let is_surely_typed = change.is_new
            || path
                .extension()
                .is_some_and(|own| own == "rs" || own == "toml")
            || path.iter().any(|part| part == "templates");
        (is_suspect && (is_surely_typed || !was_building)).then_some(Need::Build)
    }

    /// Leaves out what is written alike in build after build, as a build script that generates a
    /// source does. Otherwise it could set itself off for ever.
    pub(super) fn without_echoes(&mut self, mut changes: Vec<Change>) -> Vec<Change> {
        let mut seen = BTreeSet::new();
        changes.retain(|Change { path, .. }| {
            if !seen.insert(path.clone()) {
                return false;
            }
            let earlier = self.digests.remove(path);
            let is_small = path
                .metadata()
                .is_ok_and(|own| own.is_file() && own.len() <= MAX_ECHO);
            let Some(content) = is_small.then(|| std::fs::read(path).ok()).flatten() else {
                return true;
            };
            let mut digest = DefaultHasher::new();
            content.hash(&mut digest);
            self.digests.insert(path.clone(), digest.finish());
            earlier != Some(digest.finish())
        });
        changes
    }

    /// It has changed between builds, so its next change is no echo.
    pub(super) fn forget_digest(&mut self, path: &Path) {
        self.digests.remove(path);
    }

    fn is_template(&self, path: &Path) -> bool {
        (self.site.templates.iter()).any(|tree| path.starts_with(tree))
    }
}
