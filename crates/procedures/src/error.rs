//! What is wrong with a SQL file, where, and what to do.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    pub file: String,
    /// From 1. Absent for a directory, or a file that cannot be read.
    pub line: Option<usize>,
}

impl Location {
    pub fn of(path: &Path) -> Self {
        let file = path.display().to_string();
        Self { file, line: None }
    }

    pub(crate) fn at(&self, line: usize) -> Self {
        Self {
            file: self.file.clone(),
            line: Some(line),
        }
    }

    pub fn error(&self, cause: impl Into<String>, help: impl Into<String>) -> Error {
        Error {
            cause: printable(&cause.into()),
            location: self.clone(),
            help: printable(&help.into()),
        }
    }
}

/// Errors quote files, and go to a terminal.
fn printable(text: &str) -> String {
    let spelt = |c: char| match c.is_control() && c != '\n' {
        true => c.escape_default().to_string(),
        false => c.to_string(),
    };
    text.chars().map(spelt).collect()
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.file))?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}\n  --> {location}\nhelp: {help}")]
pub struct Error {
    pub cause: String,
    pub location: Location,
    pub help: String,
}
