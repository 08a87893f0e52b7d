//! `[database.NAME]`: a database, and the procedures that its proxy offers.

use std::path::{Path, PathBuf};

use crate::error::{Result, quote};
use crate::name::Name;
use crate::scalar;
use crate::source::Located;
use crate::walk::{Keys, Value};

const KEYS: Keys = &[
    r#"url = "sqlite:main.db""#,
    r#"migrations = "db/migrations""#,
    r#"procedures = "db/procedures""#,
];

/// Each database is a process, with a channel to each service that has a grant on it.
const MAX_DATABASES: usize = 64;
/// File systems allow 255 bytes, and SQLite adds suffixes such as `-journal`.
const MAX_FILE_NAME: usize = 128;

#[derive(Clone, Debug)]
pub struct Database {
    pub name: Name,
    /// The SQLite file: a plain name, within this database's state directory.
    pub file: String,
    pub migrations: Option<Located<PathBuf>>,
    pub procedures: Located<PathBuf>,
}

pub(crate) fn read_all(value: Value<'_>, directory: &Path) -> Result<Vec<Database>> {
    let path = |value| scalar::path(value, directory);
    let read = |(name, value): (Name, _)| {
        let table = Value::table(value, KEYS)?;
        Ok(Database {
            name,
            file: file(table.require("url")?)?,
            migrations: table.read("migrations", path)?,
            procedures: path(table.require("procedures")?)?,
        })
    };
    value.named(MAX_DATABASES)?.into_iter().map(read).collect()
}

fn file(url: Value<'_>) -> Result<String> {
    let example = url.like_the_example();
    match url.text()?.split_once(':') {
        Some(("sqlite", file))
            if file.len() <= MAX_FILE_NAME && scalar::is_plain_file_name(file) =>
        {
            Ok(file.to_owned())
        }
        Some(("sqlite", file)) => {
            let cause = format!("{} is not a plain file name", quote(file));
            let help = format!(
                "{example}, with up to {MAX_FILE_NAME} ASCII letters, digits, `.`, `-` and `_`; \
                 the file is kept in this database's state directory"
            );
            Err(url.error(cause, help))
        }
        Some((engine, _)) => {
            let cause = format!("{} is not a supported database engine", quote(engine));
            Err(url.error(cause, format!("only `sqlite` is; {example}")))
        }
        None => Err(url.error("`url` does not begin with an engine", example)),
    }
}
