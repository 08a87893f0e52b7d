//! A site, made independent of its checkout. Binaries, SQL, and the checkout's certificates,
//! templates, static files and commands' code are copied. Data and secrets are not: they belong
//! to the host.

use std::path::{Path, PathBuf};

use casemate_config::{Config, Located, Program, UrlSource};
use casemate_procedures::sql_files;

use super::certificates;
use super::destination::{PROGRAM, TEXT};
use super::document::Document;
use super::parcel::{Modes, side_by_side};
use super::store::Store;
use super::tree::{self, Kind};
use crate::Result;
use crate::arguments::SiteArguments;
use crate::cargo::{self, Binaries};
use crate::plan::{self, compatibility, trees};
use crate::site::{self, Site};

/// Where a host keeps the secrets that are files in the checkout.
pub(super) const SECRETS: &str = "/etc/casemate/secrets";

pub(super) struct Release {
    pub site: Site,
    /// Every path in it is the host's, but for those that [`Release::pack`] replaces.
    pub document: Document,
    binaries: Binaries,
    trees: Vec<LocalTree>,
}

/// A directory of the checkout that is packed.
struct LocalTree {
    /// The name of its parcel.
    name: String,
    /// The table and the key that name it in the config.
    table: Vec<String>,
    key: &'static str,
    root: Located<PathBuf>,
    kind: Kind,
}

impl Release {
    /// Checks the site, and writes nothing.
    pub(super) fn read(arguments: &SiteArguments) -> Result<Self> {
        let site = site::load(arguments)?;
        let binaries = cargo::find(&site.config)?;
        let mut document = Document::read(&arguments.config, arguments.env.as_deref())?;
        for keys in &site.config.superseded {
            document.forget(keys);
        }
        if let Some(mismatches) = compatibility::of_services(&site, &binaries)? {
            eprintln!("warning: {mismatches}");
        }
        for local in certificates::local(&site.config, &document) {
            plan::certificates::read(local.file)?;
        }
        let trees = local_trees(&site, &document)?;
        refuse_local_directories(&site.config, &document)?;
        refuse_local_paths(&site.config, &document)?;
        refuse_local_programs(&site.config, &document)?;
        forget_local_state(&mut document);
        relocate_local_secrets(&mut document)?;
        if let Some(state) = &arguments.state_dir {
            if state.is_relative() {
                return Err("`--state-dir` is relative\n\
                     help: give the absolute path that it has on the host, or leave it out"
                    .into());
            }
            document.set(&[], "state_dir", state)?;
        }
        Ok(Self {
            site,
            document,
            binaries,
            trees,
        })
    }

    /// Or else each release would hold the one before, and serve its config to anyone.
    pub(super) fn refuse_within_a_tree(&self, destination: &Path) -> Result<()> {
        let destination = std::path::absolute(destination)?;
        let real = destination
            .ancestors()
            .find_map(|own| own.canonicalize().ok());
        let real = real.unwrap_or_default();
        for LocalTree { root, .. } in &self.trees {
            if real.starts_with(root.value.canonicalize()?) {
                let (destination, tree) = (destination.display(), root.value.display());
                let cause = format!("{destination} is inside {tree}, which is to be packed");
                return Err(root
                    .location
                    .error(cause, "write the release elsewhere")
                    .into());
            }
        }
        Ok(())
    }

    /// Copies what it holds to `store`, and returns a config that names the copies.
    pub(super) fn pack(mut self, store: &mut Store) -> Result<String> {
        let config = &self.site.config;
        for (service, binary) in config.services.iter().zip(&self.binaries) {
            let Some(binary) = binary else { continue };
            let name = binary.file_name().unwrap_or_default();
            let sources = std::slice::from_ref(binary);
            let parcel = store.add(
                &name.to_string_lossy(),
                &side_by_side(sources)?,
                Modes::All(PROGRAM),
            )?;
            let table = ["service", &service.name];
            self.document.rename(&table, "package", "binary");
            self.document.set(&table, "binary", &parcel.join(name))?;
        }
        for database in &config.databases {
            for (key, directory) in [
                ("migrations", database.migrations.as_ref()),
                ("procedures", Some(&database.procedures)),
            ] {
                let Some(directory) = directory else { continue };
                let name = format!("{}-{key}", database.name);
                let files = side_by_side(&sql_files(&directory.value)?)?;
                let parcel = store.add(&name, &files, Modes::All(TEXT))?;
                (self.document).set(&["database", &database.name], key, &parcel)?;
            }
        }
        for local in certificates::local(config, &self.document) {
            let file = &local.file.value;
            let files = side_by_side(std::slice::from_ref(file))?;
            let parcel = store.add(&local.name, &files, Modes::All(TEXT))?;
            let copy = parcel.join(file.file_name().unwrap_or_default());
            let table: Vec<_> = local.table.iter().map(String::as_str).collect();
            self.document.set(&table, local.key, &copy)?;
        }
        for local in &self.trees {
            let tree = tree::list(&local.root.value, local.kind)?;
            for (file, reason) in &tree.left_out {
                eprintln!("warning: {file:?} is left out: {reason}");
            }
            if let Some(exposure) = tree.exposure(&local.root.value)? {
                eprintln!("warning: {exposure}");
            }
            let modes = match local.kind {
                Kind::Code => Modes::OfSources,
                Kind::Templates | Kind::Static => Modes::All(TEXT),
            };
            let parcel = store.add(&local.name, &tree.files, modes)?;
            let table: Vec<_> = local.table.iter().map(String::as_str).collect();
            self.document.set(&table, local.key, &parcel)?;
        }
        Ok(self.document.into_text())
    }

    /// Whether a database's password is written in the config itself.
    pub(super) fn has_password(&self) -> bool {
        let databases = self.site.config.databases.iter();
        let mut logins = databases.flat_map(|own| own.migration_url.iter().chain([&own.url]));
        logins.any(|login| match &login.source {
            UrlSource::Given(url) => url.server().is_some_and(|own| own.password.is_some()),
            UrlSource::Secret(_) => false,
        })
    }
}

/// One with an absolute path is the host's, to change in place.
fn local_trees(site: &Site, document: &Document) -> Result<Vec<LocalTree>> {
    let mut found = Vec::new();
    if (document.get(&["templates", "directory"])).is_none_or(is_local)
        && site.publisher_settings()?.is_some()
    {
        found.push(LocalTree {
            name: "site-templates".to_owned(),
            table: vec!["templates".to_owned()],
            key: "directory",
            root: site.config.templates.clone(),
            kind: Kind::Templates,
        });
    }
    for service in &site.config.services {
        if (document.get(&["service", &service.name, "static"])).is_some_and(is_local)
            && let Some(root) = trees::static_root(service)
        {
            found.push(LocalTree {
                name: format!("{}-static", service.name),
                table: vec!["service".to_owned(), service.name.to_string()],
                key: "static",
                root,
                kind: Kind::Static,
            });
        }
        if (document.get(&["service", &service.name, "code"])).is_some_and(is_local)
            && let Some(root) = service.code.clone()
        {
            found.push(LocalTree {
                name: format!("{}-code", service.name),
                table: vec!["service".to_owned(), service.name.to_string()],
                key: "code",
                root,
                kind: Kind::Code,
            });
        }
    }
    (found.iter()).try_for_each(|tree| trees::check(site, &tree.root))?;
    Ok(found)
}

/// Whether only `casemate migrate` reads this secret, so that the running site need not have it.
pub(super) fn is_for_manual_migration(config: &Config, secret: &str) -> bool {
    let mut users = (config.databases.iter())
        .filter(|database| {
            let source = database.migration_url.as_ref().map(|login| &login.source);
            matches!(source, Some(UrlSource::Secret(name)) if *name.value == *secret)
        })
        .peekable();
    users.peek().is_some() && users.all(|database| database.is_migrated_manually)
}

/// Each secret that is a file, and its path.
pub(super) fn secret_files(document: &Document) -> Vec<(String, PathBuf)> {
    let with_file = |name: String| {
        let file = document.get(&["secret", &name, "file"])?.into();
        Some((name, file))
    };
    let names = document.names("secret").into_iter();
    names.filter_map(with_file).collect()
}

pub(super) fn is_local(path: &str) -> bool {
    Path::new(path).is_relative()
}

/// Neither a copy nor an empty directory is sure to be what was meant.
fn refuse_local_directories(config: &Config, document: &Document) -> Result<()> {
    for directory in &config.directories {
        let written = document.get(&["directory", &directory.name, "path"]);
        if let Some(path) = &directory.path
            && written.is_some_and(is_local)
        {
            let cause = "this path is relative to the checkout, and a release holds no data";
            let help = "give the host's absolute path, as in an overlay for `--env`, or remove \
                        `path` to use the state directory";
            return Err(path.location.error(cause, help).into());
        }
    }
    Ok(())
}

/// A service opens a granted path by its absolute name, so it would not find a copy.
fn refuse_local_paths(config: &Config, document: &Document) -> Result<()> {
    for service in &config.services {
        let written = document.list(&["service", &service.name, "paths"]);
        if let Some((_, path)) = written.zip(&service.paths).find(|(text, _)| is_local(text)) {
            let cause = "this path is relative to the checkout, which the host does not have";
            let help = "give the host's absolute path, as in an overlay for `--env`, or compile \
                        the files into the service";
            return Err(path.location.error(cause, help).into());
        }
    }
    Ok(())
}

/// `code` moves when it is packed, and a program's absolute path would not move with it.
fn refuse_local_programs(config: &Config, document: &Document) -> Result<()> {
    for service in &config.services {
        let key = |key| ["service", &service.name, key];
        if let (Program::Command(command), Some(code)) = (&service.program.value, &service.code)
            && document.get(&key("code")).is_some_and(is_local)
            && !document.list(&key("command")).take(1).all(is_local)
            && let Ok(name) = command.program.strip_prefix(&code.value)
        {
            let cause = "this program is in the checkout, which the host does not have";
            let help = format!("write \"./{}\", which is under `code`", name.display());
            return Err(service.program.location.error(cause, help).into());
        }
    }
    Ok(())
}

/// State and logs that are kept in the checkout go to their usual places.
fn forget_local_state(document: &mut Document) {
    if document.get(&["state_dir"]).is_some_and(is_local) {
        document.remove(&[], "state_dir");
    }
    if document.get(&["log", "directory"]).is_some_and(is_local) {
        document.remove(&["log"], "directory");
    }
}

fn relocate_local_secrets(document: &mut Document) -> Result<()> {
    for (name, file) in secret_files(document) {
        if file.is_relative() {
            document.set(&["secret", &name], "file", &Path::new(SECRETS).join(&name))?;
        }
    }
    Ok(())
}
