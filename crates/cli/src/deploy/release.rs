//! A site, made independent of its checkout. Binaries and SQL are copied. Data and secrets are not:
//! they belong to the host.

use std::path::{Path, PathBuf};

use casemate_config::Config;

use super::destination::{PROGRAM, TEXT};
use super::document::Document;
use super::store::{self, Store};
use crate::Result;
use crate::arguments::SiteArguments;
use crate::cargo::{self, Binaries};
use crate::site::Site;

/// Where a host keeps the secrets that are files in the checkout.
pub(super) const SECRETS: &str = "/etc/casemate/secrets";

pub(super) struct Release {
    pub site: Site,
    /// Every path in it is the host's, but for those that [`Release::pack`] replaces.
    pub document: Document,
    binaries: Binaries,
}

impl Release {
    /// Checks the site, and writes nothing.
    pub(super) fn read(arguments: &SiteArguments) -> Result<Self> {
        let site = Site::load(arguments)?;
        let binaries = cargo::find(&site.config)?;
        let mut document = Document::read(&arguments.config, arguments.env.as_deref())?;
        refuse_local_directories(&site.config, &document)?;
        refuse_local_paths(&site.config, &document)?;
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
        })
    }

    /// Copies the binaries and the SQL to `store`, and returns a config that names the copies.
    pub(super) fn pack(mut self, store: &mut Store) -> Result<String> {
        let config = &self.site.config;
        for (service, binary) in config.services.iter().zip(&self.binaries) {
            let name = binary.file_name().unwrap_or_default();
            let sources = std::slice::from_ref(binary);
            let parcel = store.add(&name.to_string_lossy(), sources, PROGRAM)?;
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
                let parcel = store.add(&name, &sql_files(&directory.value)?, TEXT)?;
                (self.document).set(&["database", &database.name], key, &parcel)?;
            }
        }
        Ok(self.document.into_text())
    }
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

/// Every engine's, and nothing else that lies beside them.
fn sql_files(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut files = store::list(directory)?;
    files.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        name.to_ascii_lowercase().ends_with(".sql") && !name.starts_with('.')
    });
    Ok(files)
}

fn is_local(path: &str) -> bool {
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
