//! What a plan needs of the host that will run it, and the files that it has come from.

use std::path::PathBuf;

use casemate_backend::{Address, Server, Target};
use casemate_config::{Config, Database, Located, Name, Url};
use casemate_procedures::sql_files;
use casemate_wire::control::SecretBytes;

use super::certificates;
use super::secrets::Secrets;
use crate::Result;

pub(super) struct Host<'a> {
    pub config: &'a Config,
    pub secrets: Secrets<'a>,
    /// Certificates and SQL.
    public_files: Vec<PathBuf>,
}

impl<'a> Host<'a> {
    pub(super) fn new(config: &'a Config) -> Self {
        let credentials = std::env::var_os("CREDENTIALS_DIRECTORY").map(PathBuf::from);
        Self {
            config,
            secrets: Secrets::new(config, credentials),
            public_files: Vec::new(),
        }
    }

    /// All that has gone into the plan so far.
    pub(super) fn trusted(&self) -> Vec<PathBuf> {
        let files = self.config.files.iter().chain(&self.public_files);
        files.chain(self.secrets.files.values()).cloned().collect()
    }

    /// The directory too: whoever can add a file to it can add a migration.
    pub(super) fn trust_sql(&mut self, directory: &Located<PathBuf>) -> Result<()> {
        self.public_files.push(directory.value.clone());
        self.public_files.extend(sql_files(&directory.value)?);
        Ok(())
    }

    pub(super) fn certificates(&mut self, file: &Located<PathBuf>) -> Result<String> {
        self.public_files.push(file.value.clone());
        certificates::read(file)
    }

    pub(super) fn chain_and_key(
        &mut self,
        file: &Located<PathBuf>,
        secret: &Name,
    ) -> Result<(Vec<u8>, SecretBytes)> {
        self.public_files.push(file.value.clone());
        let key = self.secrets.bytes(secret)?;
        let chain = certificates::read_chain(file, &self.secrets.files[secret])?;
        Ok((chain, key))
    }

    pub(super) fn roots(&mut self, database: &Database) -> Result<String> {
        self.certificates(&certificates::roots_of(database)?)
    }

    /// `url` is one of `database`'s, which is not remote.
    pub(super) fn target(&mut self, database: &Database, url: &Url) -> Result<Target> {
        Ok(match url {
            Url::Sqlite(file) => Target::Sqlite(file.clone()),
            Url::Postgres(server) => Target::Postgres(self.server(database, server)?),
            Url::Mysql(server) => Target::Mysql(self.server(database, server)?),
            Url::Remote { .. } => unreachable!("a remote database is never opened here"),
        })
    }

    fn server(&mut self, database: &Database, server: &casemate_config::Server) -> Result<Server> {
        let server = server.clone();
        Ok(Server {
            address: match server.address {
                casemate_config::Address::Unix(path) => Address::Unix(path),
                casemate_config::Address::Tcp { host, port, is_tls } => Address::Tcp {
                    host,
                    port,
                    roots: is_tls.then(|| self.roots(database)).transpose()?,
                },
            },
            user: server.user,
            password: server.password,
            database: server.database,
        })
    }
}
