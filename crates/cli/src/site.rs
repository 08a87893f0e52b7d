//! A site as its files describe it: the config and the SQL, checked against each other.

use std::path::PathBuf;

use casemate_config::{Config, Database, Located, Service};
use casemate_procedures::{Migration, Procedure, read_migrations, read_procedures};

use crate::Result;
use crate::arguments::SiteArguments;

pub(crate) struct Site {
    pub config: Config,
    pub state_directory: PathBuf,
    /// For each of the config's databases.
    pub sql: Vec<Sql>,
}

pub(crate) struct Sql {
    pub migrations: Vec<Migration>,
    pub procedures: Vec<Procedure>,
}

impl Site {
    /// It needs no secret, no host path and no privilege.
    pub(crate) fn load(arguments: &SiteArguments) -> Result<Self> {
        let config = casemate_config::load(&arguments.config, arguments.env.as_deref())?;
        config.services.iter().try_for_each(check_syscalls)?;
        let sql = config
            .databases
            .iter()
            .map(|database| Sql::load(&config, database));
        Ok(Self {
            sql: sql.collect::<Result<_>>()?,
            state_directory: (arguments.state_dir.clone())
                .or_else(|| config.state_dir.clone())
                .unwrap_or_else(|| usual_state_directory(arguments)),
            config,
        })
    }
}

/// The same as [`Site::state_directory`], even if the rest of the config is wrong.
pub(crate) fn state_directory(arguments: &SiteArguments) -> Result<PathBuf> {
    if let Some(directory) = &arguments.state_dir {
        return Ok(directory.clone());
    }
    let configured = casemate_config::state_dir(&arguments.config, arguments.env.as_deref())?;
    Ok(configured.unwrap_or_else(|| usual_state_directory(arguments)))
}

/// Root's state belongs to many UIDs and is of no use without root, so each has its own.
fn usual_state_directory(arguments: &SiteArguments) -> PathBuf {
    arguments
        .config
        .with_extension(match casemate_launcher::is_root() {
            true => "root-state",
            false => "state",
        })
}

fn check_syscalls(service: &Service) -> Result<()> {
    for Located { value, location } in &service.syscalls {
        casemate_launcher::check_syscall(value, !service.routes.is_empty()).map_err(|error| {
            let help = error.help.as_deref().unwrap_or("remove it from `syscalls`");
            location.error(&error.cause, help)
        })?;
    }
    Ok(())
}

impl Sql {
    fn load(config: &Config, database: &Database) -> Result<Self> {
        let migrations = match &database.migrations {
            Some(migrations) => read_migrations(directory(migrations)?)?,
            None => Vec::new(),
        };
        let procedures = read_procedures(directory(&database.procedures)?)?;
        let sql = Self {
            migrations,
            procedures,
        };
        config.check_grants(&database.name, &sql.names().collect::<Vec<_>>())?;
        Ok(sql)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.procedures
            .iter()
            .map(|procedure| &*procedure.signature.name)
    }
}

fn directory(path: &Located<PathBuf>) -> Result<&PathBuf> {
    if path.value.is_dir() {
        return Ok(&path.value);
    }
    let cause = format!("there is no directory {}", path.value.display());
    let help = "name a directory of `.sql` files; paths are relative to the config";
    Err(path.location.error(cause, help).into())
}
