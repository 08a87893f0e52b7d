//! A database's SQL files, checked against the config.

use std::path::PathBuf;

use casemate_config::{Config, Database, IdentityCheck, Located, Scheme};
use casemate_procedures::{
    Migration, Procedure, check_claims, read_for_any_engine, read_migrations, read_procedures,
};
use casemate_wire::database::{Cardinality, Kind};
use casemate_wire::identity::IdentitySettings;

use crate::Result;

pub struct Sql {
    pub migrations: Vec<Migration>,
    /// Of a remote database, only the signatures count.
    pub procedures: Vec<Procedure>,
}

impl Sql {
    pub(crate) fn load(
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

    pub fn find(&self, name: &str) -> Option<&Procedure> {
        self.procedures
            .iter()
            .find(|own| own.signature.name == name)
    }

    pub fn uses_identities(&self) -> bool {
        self.procedures.iter().any(|own| !own.claims.is_empty())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.procedures
            .iter()
            .map(|procedure| &*procedure.signature.name)
    }
}

/// Those that are applied on this machine.
pub fn migrations(database: &Database) -> Result<Vec<Migration>> {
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

fn directory(path: &Located<PathBuf>) -> Result<&PathBuf> {
    if path.value.is_dir() {
        return Ok(&path.value);
    }
    let cause = format!("there is no directory {}", path.value.display());
    let help = "name a directory of `.sql` files; paths are relative to the config";
    Err(path.location.error(cause, help).into())
}
