//! Which files of a directory count, and their text.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::{Error, Location};

/// Files that stand in for `NAME.sql` on an engine other than SQLite.
const OVERRIDES: [&str; 2] = [".postgres.sql", ".mysql.sql"];

/// The SQL files directly in `dir`, by name, without hidden files and other engines' overrides.
pub fn sql_files(dir: &Path) -> Result<Vec<PathBuf>, Error> {
    let unreadable = |error: io::Error| {
        let cause = format!("cannot read the directory of SQL files: {error}");
        Location::of(dir).error(cause, "create it, or correct its path")
    };
    let mut paths = Vec::new();
    for entry in fs::read_dir(dir).map_err(unreadable)? {
        let path = entry.map_err(unreadable)?.path();
        let name = name(&path).to_ascii_lowercase();
        let is_override = OVERRIDES.iter().any(|ending| name.ends_with(ending));
        if name.ends_with(".sql") && !name.starts_with('.') && !is_override {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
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
