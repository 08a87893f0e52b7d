//! A site as its files describe it: the config and the SQL, checked against each other.

use std::path::PathBuf;

use casemate_config::{Config, Database, Located};
use casemate_procedures::{Migration, Procedure, read_migrations, read_procedures};
use casemate_wire::control::Role;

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
    pub(crate) fn load(arguments: &SiteArguments) -> Result<Self> {
        let config = casemate_config::load(&arguments.config, arguments.env.as_deref())?;
        let sql = config
            .databases
            .iter()
            .map(|database| Sql::load(&config, database));
        // Root's state belongs to many UIDs and is of no use without root, so each has its own.
        let extension = if casemate_launcher::is_root() {
            "root-state"
        } else {
            "state"
        };
        let usual = || arguments.config.with_extension(extension);
        Ok(Self {
            sql: sql.collect::<Result<_>>()?,
            state_directory: arguments.state_dir.clone().unwrap_or_else(usual),
            config,
        })
    }

    /// Shows a failure of the launcher's at the line of the config that led to it.
    pub(crate) fn locate(&self, error: casemate_launcher::Error) -> Box<dyn std::error::Error> {
        let location = error.member.as_ref().and_then(|member| match member.role {
            Role::Dispatcher => {
                let listener = self
                    .config
                    .listeners
                    .iter()
                    .find(|listener| *listener.name == member.name);
                Some(&listener?.address.location)
            }
            Role::Service => {
                let service = self
                    .config
                    .services
                    .iter()
                    .find(|service| *service.name == member.name);
                Some(&service?.program.location)
            }
            Role::Proxy | Role::Logger => None,
        });
        match (location, &error.help) {
            (Some(location), Some(help)) => location.error(&error.cause, help).into(),
            _ => error.into(),
        }
    }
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
