//! The database that a benchmark runs on.

use std::fmt;

use casemate_test_databases::{Database, Engine, Server, is_installed, package};
use serde::{Deserialize, Serialize};

use crate::Result;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Sqlite,
    Postgres,
    Mysql,
}

impl Kind {
    /// An empty database. Its server, if it needs one, runs for as long as it is kept.
    pub fn start(self) -> Result<Option<Database>> {
        let engine = match self {
            Self::Sqlite => return Ok(None),
            Self::Postgres => Engine::Postgres,
            Self::Mysql => Engine::Mysql,
        };
        if !is_installed(engine) {
            let package = package(engine);
            return Err(format!(
                "{self} is not installed\nhelp: install it, as with `apt install {package}`"
            )
            .into());
        }
        Ok(Some(Server::start(engine).database()))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Sqlite => "SQLite",
            Self::Postgres => "PostgreSQL",
            Self::Mysql => "MariaDB",
        })
    }
}

/// `config` with its `sqlite:main.db` replaced, if there is a server.
pub fn on(database: Option<&Database>, config: &str) -> String {
    database.map_or_else(
        || config.to_owned(),
        |database| config.replace("sqlite:main.db", &database.url()),
    )
}
