//! `[log]`: where the logs go, and how much they say.

use std::path::{Path, PathBuf};

use casemate_wire::log::Level;

use crate::error::{Result, quote};
use crate::walk::{Keys, Value};
use crate::{scalar, suggest};

const KEYS: Keys = &[
    r#"directory = "/var/log/site""#,
    r#"level = "info""#,
    r#"accounting = true"#,
];

const LEVELS: [(&str, Level); 5] = [
    ("error", Level::Error),
    ("warn", Level::Warn),
    ("info", Level::Info),
    ("debug", Level::Debug),
    ("trace", Level::Trace),
];

#[derive(Clone, Debug)]
pub struct Log {
    /// If absent, the logs go under the state directory.
    pub directory: Option<PathBuf>,
    /// The least severe events that are logged.
    pub level: Level,
    /// Whether processes measure what requests use, for `casemate usage`.
    pub accounting: bool,
}

impl Default for Log {
    fn default() -> Self {
        Self {
            directory: None,
            level: Level::Info,
            accounting: true,
        }
    }
}

pub(crate) fn read(value: Value<'_>, directory: &Path) -> Result<Log> {
    let table = value.table(KEYS)?;
    Ok(Log {
        directory: table.read("directory", |value| {
            Ok(scalar::path(value, directory)?.value)
        })?,
        level: table.read("level", level)?.unwrap_or(Log::default().level),
        accounting: table.read("accounting", Value::flag)?.unwrap_or(true),
    })
}

fn level(value: Value<'_>) -> Result<Level> {
    let text = value.text()?;
    let known = LEVELS
        .iter()
        .find(|(word, _)| word.eq_ignore_ascii_case(text));
    known.map(|(_, level)| *level).ok_or_else(|| {
        let help = suggest::help(text, LEVELS.map(|(word, _)| word)).unwrap_or_default();
        value.error(format!("{} is not a log level", quote(text)), help)
    })
}
