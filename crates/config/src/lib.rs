//! The site's config, parsed once into types that cannot be invalid. Every refusal gives the file,
//! the line, the cause and the fix.
//!
//! It trusts the config, which is the whole authority of the site, but bounds its size and escapes
//! whatever it quotes. It holds nothing open, and reads only the config and its overlay: whoever
//! uses a path or an address reports a failure with [`Location::error`].
//!
//! - Tables: `listener`, `log`, `database`, `service`. A new key is a line in its table's `KEYS`, a
//!   field, and the line that reads it.
//! - Rules between services: `routes` (ties), `after` (cycles), `grant`.
//! - Reading: `source` (files and places in them), `syntax` (TOML's own errors), `tree` (parsing
//!   and overlays), `walk` (keys and types), `scalar` (paths and durations), `name`.
//! - Messages: `error`, `suggest`.
#![forbid(unsafe_code)]

mod after;
mod database;
mod error;
mod grant;
mod listener;
mod log;
mod name;
mod routes;
mod scalar;
mod service;
mod source;
mod suggest;
mod syntax;
mod tree;
mod walk;

use std::path::{Path, PathBuf};

pub use database::Database;
pub use error::ConfigError;
pub use grant::Grant;
pub use listener::Listener;
pub use log::Log;
pub use name::Name;
pub use service::{Program, Service};
pub use source::{Located, Location};

use error::{Result, quote};
use walk::{Keys, Value};

const KEYS: Keys = &["[[listener]]", "[log]", "[database.NAME]", "[service.NAME]"];

/// Every path in it is absolute, and every list is in the order of the file.
#[derive(Clone, Debug)]
pub struct Config {
    /// The directory that holds the config file.
    pub directory: PathBuf,
    /// There is at least one.
    pub listeners: Vec<Listener>,
    pub log: Log,
    pub databases: Vec<Database>,
    pub services: Vec<Service>,
}

/// Reads the config at `path`. With `env`, `STEM.ENV.toml` beside it is merged over it: tables
/// merge by key, and other values replace.
pub fn load(path: &Path, env: Option<&str>) -> Result<Config> {
    let mut tree = tree::read(path, "run this in the site's directory, or give `-c FILE`")?;
    if let Some(env) = env {
        let overlay = overlay_of(path, env)?;
        let help = format!("create it, or leave out `--env {env}`");
        tree.merge(tree::read(&overlay, &help)?);
    }
    let directory = directory_of(path)?;

    let root = Value::root(&tree).table(KEYS)?;
    let listeners = listener::read_all(root.require("listener")?)?;
    let log = root.read("log", |value| log::read(value, &directory))?;
    let databases = root.read("database", |value| database::read_all(value, &directory))?;
    let mut config = Config {
        directory,
        listeners,
        log: log.unwrap_or_default(),
        databases: databases.unwrap_or_default(),
        services: Vec::new(),
    };
    let services = root.read("service", |value| service::read_all(value, &config))?;
    config.services = services.unwrap_or_default();
    routes::check_ties(&config)?;
    Ok(config)
}

fn overlay_of(path: &Path, env: &str) -> Result<PathBuf> {
    if !Name::allows(env) {
        let cause = format!("{} cannot be the name given to `--env`", quote(env));
        return Err(ConfigError::of_file(path, cause, Name::rule()));
    }
    Ok(path.with_extension(format!("{env}.toml")))
}

fn directory_of(path: &Path) -> Result<PathBuf> {
    let mut absolute = std::path::absolute(path).map_err(|error| {
        let cause = format!("cannot tell which directory the config is in: {error}");
        ConfigError::of_file(path, cause, "give `-c` an absolute path")
    })?;
    absolute.pop();
    Ok(absolute)
}
