//! Where a database is, and how to log in to it.

use std::net::IpAddr;

use casemate_wire::control::SecretBytes;
use casemate_wire::database::Engine;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Target {
    /// The file, relative to the working directory.
    Sqlite(String),
    Postgres(Server),
    Mysql(Server),
}

impl Target {
    pub fn engine(&self) -> Engine {
        match self {
            Self::Sqlite(_) => Engine::Sqlite,
            Self::Postgres(_) => Engine::Postgres,
            Self::Mysql(_) => Engine::Mysql,
        }
    }

    pub fn is_on_this_machine(&self) -> bool {
        let (Self::Postgres(server) | Self::Mysql(server)) = self else {
            return true;
        };
        match &server.address {
            Address::Unix(_) => true,
            Address::Tcp { host, .. } => {
                host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Server {
    pub address: Address,
    pub user: String,
    /// UTF-8.
    pub password: Option<SecretBytes>,
    pub database: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Address {
    /// The socket's own path, such as `/run/postgresql/.s.PGSQL.5432`.
    Unix(String),
    Tcp {
        /// A name or an IP address, with no brackets.
        host: String,
        port: u16,
        /// PEM certificates, and the only ones trusted: the server's must come from one of them,
        /// and name `host`. Without them there is no TLS.
        roots: Option<String>,
    },
}
