//! Migrations, named as sqlx names them, so that its tools work on the same directory.

use std::collections::BTreeMap;
use std::path::Path;

use casemate_wire::database::Engine;
use serde::{Deserialize, Serialize};

use crate::files::{self, SqlFile};
use crate::lexer::is_space;
use crate::{Error, Location};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Migration {
    pub version: i64,
    pub description: String,
    /// With `\n` for line ends and no byte order mark, so that its checksum depends on neither.
    pub sql: String,
    pub location: Location,
}

/// The migrations that `engine` applies, by version. An override replaces the plain file of its
/// name. A `.down.sql` file is left out: nothing here reverts. So are the last ones, for as
/// long as they have no statement: once applied, they could never be given one.
pub fn read_migrations(dir: &Path, engine: Engine) -> Result<Vec<Migration>, Error> {
    let mut files = files::classified(dir)?;
    files.retain(|file| file.engine.is_none_or(|named| named == engine));
    files.retain(|file| !file.stem.to_ascii_lowercase().ends_with(".down"));
    // Overrides come last, so that they find what they replace.
    files.sort_by_key(|file| file.engine);
    let mut chosen: BTreeMap<i64, (String, SqlFile)> = BTreeMap::new();
    for file in files {
        let (name, location) = (files::name(&file.path), Location::of(&file.path).at(1));
        let Some((version, description)) = split(&file.stem) else {
            return Err(location.error(
                format!("`{name}` is not named `<version>_<description>.sql`"),
                "rename it like `0001_create_users.sql`, or move it out of this directory",
            ));
        };
        if let Some((described, other)) = chosen.get(&version)
            && (other.engine == file.engine || *described != description)
        {
            let cause = format!("{} also has version {version}", other.path.display());
            let help = match other.engine == file.engine {
                true => "renumber the one that has not been applied",
                false => "name an override like the file that it replaces, or renumber it",
            };
            return Err(location.error(cause, help));
        }
        chosen.insert(version, (description, file));
    }
    let read = |(version, (description, file)): (i64, (String, SqlFile))| {
        Ok(Migration {
            version,
            description,
            sql: files::read(&file.path)?,
            location: Location::of(&file.path).at(1),
        })
    };
    let mut migrations = (chosen.into_iter().map(read)).collect::<Result<Vec<_>, Error>>()?;
    let last = (migrations.iter()).rposition(|own| has_statement(&own.sql, engine));
    migrations.truncate(last.map_or(0, |last| last + 1));
    Ok(migrations)
}

/// What is in doubt counts as one, and is left for the engine to judge.
fn has_statement(mut sql: &str, engine: Engine) -> bool {
    loop {
        sql = sql.trim_start_matches(|c| is_space(c) || c == ';');
        // MySQL runs these comments.
        let is_run = sql.starts_with("/*!") || sql.starts_with("/*M!");
        if sql.starts_with("--") || (engine == Engine::Mysql && sql.starts_with('#')) {
            sql = sql.split_once('\n').map_or("", |(_, rest)| rest);
        } else if let Some((_, rest)) = sql.strip_prefix("/*").and_then(|own| own.split_once("*/"))
            && !is_run
        {
            sql = rest;
        } else {
            return !sql.is_empty();
        }
    }
}

fn split(stem: &str) -> Option<(i64, String)> {
    let stem = stem.strip_suffix(".up").unwrap_or(stem);
    let (digits, words) = stem.split_once('_')?;
    let version = digits.parse().ok()?;
    let is_well_named = digits.bytes().all(|byte| byte.is_ascii_digit()) && !words.is_empty();
    is_well_named.then(|| (version, words.replace('_', " ")))
}
