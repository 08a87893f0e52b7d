//! Migrations, named as sqlx names them, so that its tools work on the same directory.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Error, Location, files};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Migration {
    pub version: i64,
    pub description: String,
    /// With `\n` for line ends and no byte order mark, so that its checksum depends on neither.
    pub sql: String,
    pub location: Location,
}

/// The migrations in `dir`, by version. A `.down.sql` file is left out: nothing here reverts.
pub fn read_migrations(dir: &Path) -> Result<Vec<Migration>, Error> {
    let mut migrations: Vec<Migration> = Vec::new();
    for path in files::sql_files(dir)? {
        let (name, location) = (files::name(&path), Location::of(&path).at(1));
        let stem = &name[..name.len() - ".sql".len()];
        if stem.to_ascii_lowercase().ends_with(".down") {
            continue;
        }
        let Some((version, description)) = split(stem) else {
            return Err(location.error(
                format!("`{name}` is not named `<version>_<description>.sql`"),
                "rename it like `0001_create_users.sql`, or move it out of this directory",
            ));
        };
        if let Some(other) = migrations.iter().find(|other| other.version == version) {
            let cause = format!("{} also has version {version}", other.location.file);
            return Err(location.error(cause, "renumber the one that has not been applied"));
        }
        migrations.push(Migration {
            version,
            description,
            sql: files::read(&path)?,
            location,
        });
    }
    migrations.sort_by_key(|migration| migration.version);
    Ok(migrations)
}

fn split(stem: &str) -> Option<(i64, String)> {
    let stem = stem.strip_suffix(".up").unwrap_or(stem);
    let (digits, words) = stem.split_once('_')?;
    let version = digits.parse().ok()?;
    let is_well_named = digits.bytes().all(|byte| byte.is_ascii_digit()) && !words.is_empty();
    is_well_named.then(|| (version, words.replace('_', " ")))
}
