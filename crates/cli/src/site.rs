//! A site as its files describe it: the config and the SQL, checked against each other.

use std::path::PathBuf;

use casemate_config::{Config, Database, Grant, Identity, IdentityCheck, Located, Scheme, Service};
use casemate_identity::parse_public_key;
use casemate_procedures::{
    Migration, Procedure, check_claims, read_for_any_engine, read_migrations, read_procedures,
};
use casemate_wire::database::{Cardinality, Kind};
use casemate_wire::identity::IdentitySettings;

use crate::Result;
use crate::arguments::SiteArguments;

pub(crate) struct Site {
    pub config: Config,
    pub state_directory: PathBuf,
    /// For each of the config's databases.
    sql: Vec<Sql>,
    /// Without the issuer's own public key, which is known only from its secret.
    pub identity: Option<IdentitySettings>,
}

pub(crate) struct Sql {
    pub migrations: Vec<Migration>,
    /// Of a remote database, only the signatures count.
    pub procedures: Vec<Procedure>,
}

impl Site {
    /// It needs no secret, no host path and no privilege.
    pub(crate) fn load(arguments: &SiteArguments) -> Result<Self> {
        let config = casemate_config::load(&arguments.config, arguments.env.as_deref())?;
        config.services.iter().try_for_each(check_syscalls)?;
        let identity = config.identity.as_ref().map(identity).transpose()?;
        let sql = config
            .databases
            .iter()
            .map(|database| Sql::load(&config, database, identity.as_ref()));
        Ok(Self {
            sql: sql.collect::<Result<_>>()?,
            state_directory: (arguments.state_dir.clone())
                .or_else(|| config.state_dir.clone())
                .unwrap_or_else(|| usual_state_directory(arguments)),
            config,
            identity,
        })
    }

    pub(crate) fn databases(&self) -> impl Iterator<Item = (&Database, &Sql)> {
        self.config.databases.iter().zip(&self.sql)
    }

    pub(crate) fn procedure(&self, grant: &Grant) -> Option<&Procedure> {
        let (_, sql) = self
            .databases()
            .find(|(own, _)| own.name == grant.database)?;
        sql.find(&grant.procedure)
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

fn identity(identity: &Identity) -> Result<IdentitySettings> {
    let mut public_keys = Vec::new();
    for Located { value, location } in &identity.public_keys {
        public_keys.push(parse_public_key(value).map_err(|error| {
            let cause = format!("an item of `public_keys` cannot be used: {error}");
            location.error_without_line(cause, "give what `casemate keygen public FILE` prints")
        })?);
    }
    public_keys.sort_unstable();
    Ok(IdentitySettings {
        public_keys,
        user: identity.user,
        claims: identity.claims.clone(),
        lifetime: identity.lifetime,
        cookie: identity.cookie.clone(),
        is_cookie_secure: identity.is_cookie_secure,
    })
}

pub(crate) fn migrations(database: &Database) -> Result<Vec<Migration>> {
    match (&database.migrations, database.url.scheme) {
        (Some(path), Scheme::Local(engine)) => Ok(read_migrations(directory(path)?, engine)?),
        _ => Ok(Vec::new()),
    }
}

/// The proxy asks it about a token, with nothing else to give it, and may ask at any time.
fn check_revoker(check: &IdentityCheck, procedure: &Procedure) -> Result<()> {
    let signature = &procedure.signature;
    let outline = &procedure.steps[0].outline;
    let flaws = [
        (signature.cardinality != Cardinality::Opt, "is not `:opt`"),
        (procedure.steps.len() != 1, "has several statements"),
        (
            signature.writes || procedure.steps.iter().any(|step| step.locks),
            "writes or locks",
        ),
        (!signature.parameters.is_empty(), "has parameters"),
        (procedure.claims.is_empty(), "names nothing of the token"),
        // Each of these would find a row for a revoked token too.
        (
            signature
                .columns
                .iter()
                .any(|own| own.ty.kind == Kind::Bool),
            "has a `bool` column, though a row means live even if it says false",
        ),
        (
            !outline.has_where,
            "has no WHERE of its own, so it finds a row for any token",
        ),
        (
            outline.is_one_group,
            "has an aggregate, which gives a row even if nothing matches",
        ),
    ];
    let Some((_, flaw)) = flaws.into_iter().find(|(is_flawed, _)| *is_flawed) else {
        return Ok(());
    };
    let (name, place) = (&signature.name, &check.procedure.location);
    let cause = format!("`{name}` is the `identity_check` at {place}, and {flaw}");
    let help = "make it one `:opt` SELECT with no parameters, which finds a row only while the \
                token is live, like `SELECT 1 AS live FROM users WHERE id = :current_user` with \
                `-- returns: live i64`; it can also name `:current_token_id` and \
                `:current_issued_at`";
    Err(procedure.location.error(cause, help).into())
}

impl Sql {
    fn load(
        config: &Config,
        database: &Database,
        identity: Option<&IdentitySettings>,
    ) -> Result<Self> {
        let migrations = migrations(database)?;
        let directory = directory(&database.procedures)?;
        let procedures = match database.url.scheme {
            Scheme::Remote => read_for_any_engine(directory)?,
            Scheme::Local(engine) => {
                let procedures = read_procedures(directory, engine)?;
                procedures
                    .iter()
                    .try_for_each(|own| check_claims(own, identity))?;
                procedures
            }
        };
        let sql = Self {
            migrations,
            procedures,
        };
        config.check_grants(&database.name, &sql.names().collect::<Vec<_>>())?;
        if let Some(check) = &database.identity_check
            && let Some(procedure) = sql.find(&check.procedure.value)
        {
            check_revoker(check, procedure)?;
        }
        Ok(sql)
    }

    pub(crate) fn find(&self, name: &str) -> Option<&Procedure> {
        self.procedures
            .iter()
            .find(|own| own.signature.name == name)
    }

    pub(crate) fn uses_identities(&self) -> bool {
        self.procedures.iter().any(|own| !own.claims.is_empty())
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
