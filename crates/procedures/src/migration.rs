//! Migrations, named as sqlx names them, so that its tools work on the same directory.

use std::collections::BTreeMap;
use std::path::Path;

use casemate_wire::database::Engine;
use serde::{Deserialize, Serialize};

use crate::files::{self, SqlFile};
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
/// name. A `.down.sql` file is left out: nothing here reverts.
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
    chosen.into_iter().map(read).collect()
}

fn split(stem: &str) -> Option<(i64, String)> {
    let stem = stem.strip_suffix(".up").unwrap_or(stem);
    let (digits, words) = stem.split_once('_')?;
    let version = digits.parse().ok()?;
    let is_well_named = digits.bytes().all(|byte| byte.is_ascii_digit()) && !words.is_empty();
    is_well_named.then(|| (version, words.replace('_', " ")))
}
