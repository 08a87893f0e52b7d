//! Signs that only some engines may be sent.
//!
//! An engine would take one of its own placeholders for a parameter, and give it another's value.

use casemate_wire::database::Engine;

use crate::lexer::{Class, Token};
use crate::{Error, Location};

/// The first of each sort in a procedure, kept until its engine is known.
#[derive(Clone, Default)]
pub(crate) struct Signs(Vec<(&'static str, Location)>);

impl Signs {
    pub(crate) fn note(&mut self, words: &[Token<'_>], at: &Location) {
        for word in words {
            let sign = match word.class {
                Class::PostgresString if word.text.starts_with('$') => Some("$$"),
                Class::PostgresString => Some("E'"),
                _ => ["?", "$", "@", "#", ":", "::", "["]
                    .into_iter()
                    .find(|sign| *sign == word.text),
            };
            if let Some(sign) = sign.filter(|sign| self.0.iter().all(|seen| seen.0 != *sign)) {
                self.0.push((sign, at.at(word.line)));
            }
        }
    }

    /// With no engine, only what is wrong on every one is refused.
    pub(crate) fn check(&self, engine: Option<Engine>) -> Result<(), Error> {
        let is_lenient = matches!(engine, None | Some(Engine::Postgres));
        let refused = self.0.iter().find(|(sign, _)| *sign == "$" || !is_lenient);
        refused.map_or(Ok(()), |(sign, at)| Err(refusal(sign, engine, at)))
    }

    /// Refuses whatever is a placeholder on any engine.
    pub(crate) fn refuse_placeholders(&self) -> Result<(), Error> {
        let refused = self
            .0
            .iter()
            .find(|(sign, _)| ["?", "$", "@"].contains(sign));
        refused.map_or(Ok(()), |(sign, at)| Err(refusal(sign, None, at)))
    }
}

fn refusal(sign: &str, engine: Option<Engine>, at: &Location) -> Error {
    let elsewhere = "or keep this SQL for PostgreSQL in a `.postgres.sql` file";
    match (sign, engine) {
        ("@", Some(Engine::Mysql)) => at.error(
            "`@` marks a variable of the connection, which would outlive the call",
            "write `:name`, and declare it in `-- params:` or `-- let:`",
        ),
        ("#", Some(Engine::Mysql)) => at.error(
            "MySQL would take `#` for the start of a comment",
            format!("begin a comment with `--`, {elsewhere}"),
        ),
        // SQLite would take a parameter between brackets for part of a name.
        ("[", _) => at.error(
            "`[` is only for PostgreSQL's arrays",
            format!("put a name in double quotes, as in `\"my name\"`, {elsewhere}"),
        ),
        ("::", _) => at.error(
            "only PostgreSQL casts with `::`",
            format!("write `CAST(value AS type)`, {elsewhere}"),
        ),
        ("$$" | "E'", _) => at.error(
            format!("only PostgreSQL has strings that begin like `{sign}`"),
            format!("write `'text'` with any quote inside doubled, {elsewhere}"),
        ),
        _ => at.error(
            format!("`{sign}` does not mark a parameter here"),
            "write `:name`, and declare it in `-- params:`",
        ),
    }
}
