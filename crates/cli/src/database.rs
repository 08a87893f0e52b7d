//! `migrate` and `backup`. Whatever opens a database does so in its proxy's jail.

use std::path::Path;

use casemate_config::{Config, Database, Scheme};
use casemate_launcher::run_once;
use casemate_wire::database::Engine;

use crate::arguments::SiteArguments;
use crate::new_file::NewFile;
use crate::plan::once;
use crate::{Result, site};

pub(crate) fn migrate(arguments: &SiteArguments, name: Option<&str>) -> Result<()> {
    let config = casemate_config::load(&arguments.config, arguments.env.as_deref())?;
    let mut databases = chosen(&config, name)?;
    let help = match databases.iter().any(|own| own.url.scheme == Scheme::Remote) {
        true => "a remote database is migrated on its own machine",
        false => "add `migrations = \"db/migrations\"` under [database.NAME]",
    };
    databases.retain(|database| database.migrations.is_some());
    if databases.is_empty() {
        return Err(format!("there are no migrations to apply here\nhelp: {help}").into());
    }
    let state = site::state_directory(arguments)?;
    for database in databases {
        if !run_once(once::migrate(&config, &state, database)?)? {
            let name = &database.name;
            let help = "its own message, above, says why";
            return Err(format!("database `{name}` could not be migrated\nhelp: {help}").into());
        }
    }
    Ok(())
}

pub(crate) fn backup(arguments: &SiteArguments, file: &Path, name: Option<&str>) -> Result<()> {
    let config = casemate_config::load(&arguments.config, arguments.env.as_deref())?;
    let database = match chosen(&config, name)?[..] {
        [database] => database,
        _ => {
            let help = format!("add `--database` and one of: {}", names(&config));
            return Err(format!("the site has several databases\nhelp: {help}").into());
        }
    };
    let name = &database.name;
    if let Some(help) = other_tool(database.url.scheme) {
        let cause = format!("`backup` copies SQLite files, and database `{name}` is not one");
        return Err(database.url.location.error(cause, help).into());
    }
    let state = site::state_directory(arguments)?;
    let copy = NewFile::begin(file)?;
    let product = copy.file().try_clone()?.into();
    if !run_once(once::backup(&config, &state, database, product)?)? {
        let help = "its own message, above, says why";
        return Err(format!("database `{name}` could not be backed up\nhelp: {help}").into());
    }
    copy.finish()?;
    println!("backed up database `{name}` to {}", file.display());
    Ok(())
}

fn other_tool(scheme: Scheme) -> Option<&'static str> {
    match scheme {
        Scheme::Local(Engine::Sqlite) => None,
        Scheme::Local(Engine::Postgres) => Some("use `pg_dump`"),
        Scheme::Local(Engine::Mysql) => {
            Some("use `mariadb-dump --single-transaction`, or `mysqldump` likewise")
        }
        Scheme::Remote => Some("back it up on the database's machine"),
    }
}

/// That of this name, or all. There is at least one.
fn chosen<'a>(config: &'a Config, name: Option<&str>) -> Result<Vec<&'a Database>> {
    if config.databases.is_empty() {
        return Err("the site has no database\nhelp: check `-c` and `--env`".into());
    }
    let is_chosen = |database: &&Database| name.is_none_or(|name| *name == *database.name);
    let chosen: Vec<_> = config.databases.iter().filter(is_chosen).collect();
    if chosen.is_empty() {
        let (name, names) = (name.unwrap_or_default(), names(config));
        return Err(format!("there is no database {name:?}\nhelp: use one of: {names}").into());
    }
    Ok(chosen)
}

fn names(config: &Config) -> String {
    let names: Vec<_> = config.databases.iter().map(|own| &*own.name).collect();
    names.join(", ")
}
