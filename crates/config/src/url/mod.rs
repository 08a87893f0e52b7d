//! A database's URL. A slip can put a password in any part of one, so no error quotes a value.
//!
//! - `parts`: splits and decodes it.
//! - `server`: what those parts mean to PostgreSQL and MySQL.

mod parts;
mod server;

use std::fmt::{self, Display};

use casemate_wire::control::SecretBytes;
use casemate_wire::database::Engine;

use crate::scalar;
use parts::Parts;

/// File systems allow 255 bytes, and SQLite adds suffixes such as `-journal`.
const MAX_FILE_NAME: usize = 128;
const FORMS: &str = "write it like \"sqlite:main.db\", \"postgres://USER:PASSWORD@HOST/DATABASE\", \
    \"mysql://USER:PASSWORD@HOST/DATABASE\" or \"casemate://HOST:PORT\"";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Url {
    /// A plain file name, within the database's state directory.
    Sqlite(String),
    Postgres(Server),
    Mysql(Server),
    /// A proxy on another machine.
    Remote {
        host: String,
        port: u16,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    pub address: Address,
    pub user: String,
    /// UTF-8.
    pub password: Option<SecretBytes>,
    pub database: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// The socket's own absolute path.
    Unix(String),
    Tcp {
        /// A name or an IP address, with no brackets.
        host: String,
        port: u16,
        /// Always verified. It is off only for a loopback host.
        is_tls: bool,
    },
}

/// All that must be known of a URL to check a site without its secrets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Local(Engine),
    Remote,
}

impl Scheme {
    pub(crate) const NAMES: [&str; 4] = ["sqlite", "postgres", "mysql", "casemate"];

    pub(crate) fn parse(name: &str) -> Option<Self> {
        Some(match &*name.to_ascii_lowercase() {
            "sqlite" => Self::Local(Engine::Sqlite),
            "postgres" | "postgresql" => Self::Local(Engine::Postgres),
            "mysql" | "mariadb" => Self::Local(Engine::Mysql),
            "casemate" => Self::Remote,
            _ => return None,
        })
    }
}

impl Display for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Local(engine) => engine.name(),
            Self::Remote => "casemate",
        })
    }
}

/// What is wrong with a URL.
pub(crate) struct Flaw {
    /// It goes on from "the URL".
    pub(crate) predicate: String,
    pub(crate) help: String,
}

fn flaw(predicate: impl Display, help: impl Display) -> Flaw {
    Flaw {
        predicate: predicate.to_string(),
        help: help.to_string(),
    }
}

impl Url {
    pub(crate) fn parse(text: &str) -> Result<Self, Flaw> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let (name, rest) = text.split_once(':').unwrap_or_default();
        let Some(scheme) = Scheme::parse(name) else {
            return Err(flaw("does not begin with a supported engine", FORMS));
        };
        let parts = || Parts::split(rest);
        Ok(match scheme {
            Scheme::Local(Engine::Sqlite) => Self::Sqlite(file(rest)?),
            Scheme::Local(own @ Engine::Postgres) => Self::Postgres(server::read(own, parts()?)?),
            Scheme::Local(own @ Engine::Mysql) => Self::Mysql(server::read(own, parts()?)?),
            Scheme::Remote => remote(parts()?)?,
        })
    }

    pub fn scheme(&self) -> Scheme {
        match self {
            Self::Sqlite(_) => Scheme::Local(Engine::Sqlite),
            Self::Postgres(_) => Scheme::Local(Engine::Postgres),
            Self::Mysql(_) => Scheme::Local(Engine::Mysql),
            Self::Remote { .. } => Scheme::Remote,
        }
    }

    pub fn server(&self) -> Option<&Server> {
        match self {
            Self::Postgres(server) | Self::Mysql(server) => Some(server),
            Self::Sqlite(_) | Self::Remote { .. } => None,
        }
    }
}

fn file(name: &str) -> Result<String, Flaw> {
    if name.len() <= MAX_FILE_NAME && scalar::is_plain_file_name(name) {
        return Ok(name.to_owned());
    }
    let help = format!(
        "write it like \"sqlite:main.db\", with up to {MAX_FILE_NAME} ASCII letters, digits, `.`, \
         `-` and `_`; the file is kept in this database's state directory"
    );
    Err(flaw("does not have a plain file name", help))
}

fn remote(parts: Parts) -> Result<Url, Flaw> {
    let help = "write it like \"casemate://db.example.com:7000\"; TLS is always verified, and \
                each service logs in with its own `tokens`";
    match parts {
        Parts {
            user: None,
            password: None,
            host: Some(host),
            port: Some(port),
            path: None,
            parameters,
        } if parameters.is_empty() => Ok(Url::Remote {
            host: server::host(&host)?,
            port,
        }),
        _ => Err(flaw("must have a host and a port, and no more", help)),
    }
}
