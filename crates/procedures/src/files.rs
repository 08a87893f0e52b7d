//! Which files of a directory count, for which engine, and their text.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use casemate_wire::database::Engine;

use crate::{Error, Location};

/// A file named for one of these would pass for a plain one, and run on every engine.
const NICKNAMES: [(&str, Engine); 6] = [
    ("postgresql", Engine::Postgres),
    ("pg", Engine::Postgres),
    ("pgsql", Engine::Postgres),
    ("psql", Engine::Postgres),
    ("mariadb", Engine::Mysql),
    ("sqlite3", Engine::Sqlite),
];

pub(crate) struct SqlFile {
    pub(crate) path: PathBuf,
    /// Its name without `.sql` and without its engine.
    pub(crate) stem: String,
    /// For an override, such as `NAME.postgres.sql`.
    pub(crate) engine: Option<Engine>,
}

/// The SQL files directly in `dir`, by name, with every engine's overrides and no hidden files.
pub fn sql_files(dir: &Path) -> Result<Vec<PathBuf>, Error> {
    let unreadable = |error: io::Error| {
        let cause = format!("cannot read the directory of SQL files: {error}");
        Location::of(dir).error(cause, "create it, or correct its path")
    };
    let mut paths = Vec::new();
    for entry in fs::read_dir(dir).map_err(unreadable)? {
        let path = entry.map_err(unreadable)?.path();
        let name = name(&path).to_ascii_lowercase();
        if name.ends_with(".sql") && !name.starts_with('.') {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}

pub(crate) fn classified(dir: &Path) -> Result<Vec<SqlFile>, Error> {
    sql_files(dir)?.into_iter().map(classify).collect()
}

/// The engine can come before or after a migration's `.up`.
fn classify(path: PathBuf) -> Result<SqlFile, Error> {
    let name = name(&path);
    let mut words: Vec<_> = name[..name.len() - ".sql".len()].split('.').collect();
    let mut engine = None;
    for place in (1..words.len()).rev() {
        let word = words[place].to_ascii_lowercase();
        if let Some((_, meant)) = NICKNAMES.iter().find(|(nickname, _)| *nickname == word) {
            words[place] = meant.name();
            return Err(Location::of(&path).error(
                format!("`{word}` is not how a file's name spells its engine"),
                format!("rename the file `{}.sql`", words.join(".")),
            ));
        }
        if let Some(named) = Engine::ALL.into_iter().find(|e| e.name() == word) {
            words.remove(place);
            if engine.replace(named).is_some() {
                let help = "make a file for each engine";
                return Err(Location::of(&path).error("the file is named for two engines", help));
            }
        }
    }
    let stem = words.join(".");
    Ok(SqlFile { path, stem, engine })
}

pub(crate) fn name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

/// The same text whichever editor or system saved the file: a checksum is taken of it.
pub(crate) fn read(path: &Path) -> Result<String, Error> {
    let file = Location::of(path);
    let bytes = fs::read(path).map_err(|error| {
        let cause = format!("cannot read the file: {error}");
        file.error(cause, "make it readable, or remove it")
    })?;
    let text = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    // SQLite stops reading at a NUL, and UTF-16 is full of them.
    let good = text.find('\0').unwrap_or(text.len());
    if good < bytes.len() {
        let at = file.at(1 + text[..good].matches('\n').count());
        return Err(at.error("the file is not UTF-8 text", "save it as UTF-8"));
    }
    let text = text.trim_start_matches('\u{feff}');
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
