//! Turns a site into the launcher's plan. This decides what each process is told and which
//! channels it gets, and so all that it can reach.
//!
//! A reload replaces a member whose `Launch` differs. So that holds no line number, nothing of any
//! other member's, and no order that does not matter.
//!
//! - `daemons` and `service`: the members.
//! - `secrets`: reads their values.
//! - `reach`: says in words what each member can reach.

mod daemons;
mod reach;
mod secrets;
mod service;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use casemate_config::{Config, SecretSource};
use casemate_launcher::{Layer, Plan};
use casemate_procedures::sql_files;

use crate::Result;
use crate::site::Site;
use secrets::Secrets;

/// Unlike [`Site::load`], this needs the host that will run the site: its secrets and its paths.
pub(crate) fn make(site: &Site, binaries: &[PathBuf]) -> Result<Plan> {
    let config = &site.config;
    let credentials = std::env::var_os("CREDENTIALS_DIRECTORY").map(PathBuf::from);
    let secrets = Secrets::read(config, credentials.as_deref())?;

    let mut members = vec![daemons::logger(), daemons::monitor()];
    for (database, sql) in config.databases.iter().zip(&site.sql) {
        members.push(daemons::proxy(config, database, sql));
    }
    for (own, binary) in config.services.iter().zip(binaries) {
        members.push(service::plan(site, own, binary, &secrets)?);
    }
    for listener in &config.listeners {
        members.push(daemons::dispatcher(config, listener));
    }

    let mut trusted = config.files.clone();
    trusted.extend(sql_paths(config)?);
    trusted.extend_from_slice(&secrets.files);
    trusted.extend_from_slice(binaries);
    Ok(Plan {
        state_directory: site.state_directory.clone(),
        log_directory: (config.log.directory.clone())
            .unwrap_or_else(|| site.state_directory.join("logs")),
        log_level: config.log.level,
        waived: config.jail.waive.iter().copied().map(layer).collect(),
        core_files: config.jail.core_files,
        trusted,
        private_files: private_files(config, secrets.files),
        members,
    })
}

/// The config has every service's `env`, and a secret is one even if no service is granted it.
fn private_files(config: &Config, mut granted: Vec<PathBuf>) -> Vec<PathBuf> {
    granted.extend(
        config
            .secrets
            .iter()
            .filter_map(|secret| match &secret.source.value {
                SecretSource::File(file) => Some(file.clone()),
                SecretSource::Credential(_) => None,
            }),
    );
    granted.extend_from_slice(&config.files);
    granted
}

/// The directories too: whoever can add a file to one can add a migration.
fn sql_paths(config: &Config) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for database in &config.databases {
        for directory in database.migrations.iter().chain([&database.procedures]) {
            paths.push(directory.value.clone());
            paths.extend(sql_files(&directory.value)?);
        }
    }
    Ok(paths)
}

fn layer(layer: casemate_config::Layer) -> Layer {
    match layer {
        casemate_config::Layer::Mount => Layer::Mount,
        casemate_config::Layer::Network => Layer::Network,
        casemate_config::Layer::Ipc => Layer::Ipc,
        casemate_config::Layer::Pid => Layer::Pid,
        casemate_config::Layer::Landlock => Layer::Landlock,
        casemate_config::Layer::Seccomp => Layer::Seccomp,
    }
}
