//! A running site, from the text of its config.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use casemate_benches::{Result, Server};
use serde::Serialize;
use tempfile::TempDir;

use crate::Setup;

/// The line that lets a service use [`DATABASE`].
pub(crate) const GRANTS: &str = "grants = ['main.square', 'main.pairs']\n";

/// The lines that give a site the database that the service queries.
pub(crate) const DATABASE: &str = concat!(
    "[database.main]\nurl = 'sqlite:main.db'\nmigrations = '",
    env!("CARGO_MANIFEST_DIR"),
    "/containers/migrations'\nprocedures = '",
    env!("CARGO_MANIFEST_DIR"),
    "/containers/procedures'\n",
);

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Delivery {
    Handoff,
    Relay,
}

impl Delivery {
    pub(crate) const ALL: [Self; 2] = [Self::Handoff, Self::Relay];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Handoff => "handoff",
            Self::Relay => "relay",
        }
    }

    /// A listener's first lines. More keys can follow.
    pub(crate) fn listener(self) -> String {
        let name = self.name();
        format!("[[listener]]\naddress = '127.0.0.1:0'\ndelivery = '{name}'\n")
    }
}

/// The first lines of a service that has the route `/NAME`. More keys can follow.
pub(crate) fn service(name: &str) -> String {
    format!("[service.{name}]\nbinary = PROGRAM\nroutes = ['/{name}']\n")
}

pub(crate) struct Site {
    /// Of the first listener.
    pub address: SocketAddr,
    pub server: Server,
    program: PathBuf,
    scratch: TempDir,
}

impl Site {
    /// In the config, `PROGRAM` stands for the quoted path of the benchmark's service.
    pub(crate) fn start(setup: &Setup, config: &str) -> Result<Self> {
        let scratch = tempfile::tempdir()?;
        let own = toml::Value::from(&*std::env::current_exe()?.to_string_lossy());
        let config = config.replace("PROGRAM", &own.to_string());
        let server = Server::casemate(&setup.program, &scratch.path().join("site"), &config)?;
        let first = server.url.split(' ').next().unwrap_or_default();
        Ok(Self {
            address: first.trim_start_matches("http://").parse()?,
            server,
            program: setup.program.clone(),
            scratch,
        })
    }

    /// What a command such as `["status", "--json"]` prints for this site.
    pub(crate) fn command(&self, arguments: &[&str]) -> Result<String> {
        let output = Command::new(&self.program)
            .args(arguments)
            .arg("--state-dir")
            .arg(self.scratch.path().join("site"))
            .current_dir(self.scratch.path().join("site.bundle"))
            .output()?;
        match output.status.success() {
            true => Ok(String::from_utf8(output.stdout)?),
            false => Err(String::from_utf8_lossy(&output.stderr).into()),
        }
    }

    /// The same, with `--json`.
    pub(crate) fn json(&self, arguments: &[&str]) -> Result<serde_json::Value> {
        let printed = self.command(&[arguments, &["--json"]].concat())?;
        Ok(serde_json::from_str(&printed)?)
    }
}
