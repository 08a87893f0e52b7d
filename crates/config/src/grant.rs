//! A service's `grants`: the procedures that it may call.

use std::fmt;

use crate::database::Database;
use crate::error::{Result, quote};
use crate::name::Name;
use crate::source::Located;
use crate::walk::Value;
use crate::{Config, suggest};

/// It displays as it is written: `main.hash_of`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    /// One of the config's databases.
    pub database: Name,
    pub procedure: String,
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.procedure)
    }
}

pub(crate) fn read(value: Value<'_>, databases: &[Database]) -> Result<Located<Grant>> {
    let text = value.text()?;
    let is_word =
        |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || c == '_');
    let Some((database, procedure)) = text.split_once('.').filter(|(_, last)| is_word(last)) else {
        let cause = format!("{} does not name one procedure of a database", quote(text));
        let database = databases.first().map_or("main", |first| &first.name);
        let example = if is_word(text) { text } else { "hash_of" };
        let help =
            format!("write each grant as DATABASE.PROCEDURE, such as \"{database}.{example}\"");
        return Err(value.error(cause, help));
    };
    let known = databases.iter().map(|database| &database.name);
    Ok(value.locate(Grant {
        database: Name::find(database, "database", known, value)?,
        procedure: procedure.to_owned(),
    }))
}

impl Config {
    /// Refuses any grant on `database` of a procedure that its SQL files have not `declared`.
    pub fn check_grants(&self, database: &Name, declared: &[&str]) -> Result<()> {
        let grants = self.services.iter().flat_map(|service| &service.grants);
        for grant in grants.filter(|grant| grant.value.database == *database) {
            let procedure = grant.value.procedure.as_str();
            if !declared.contains(&procedure) {
                let cause = format!(
                    "database `{database}` has no procedure {}",
                    quote(procedure)
                );
                let help =
                    suggest::help(procedure, declared.iter().copied()).unwrap_or_else(|| {
                        format!(
                            "declare it with `-- name: {procedure}` in the database's `procedures`"
                        )
                    });
                return Err(grant.location.error(cause, help));
            }
        }
        Ok(())
    }
}
