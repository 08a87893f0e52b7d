//! A database that a test makes on a server, and drops.

use std::time::Duration;

use casemate_wire::database::Engine;

use crate::{Mysql, Postgres, Server, StartError, Target};

/// Creating or dropping a database waits for the disk.
const LONGEST: Duration = Duration::from_secs(60);

/// Its name is made here, so it can never be a database that was there before.
#[derive(Clone)]
pub struct Scratch {
    /// Only logged in to.
    parent: Server,
    is_postgres: bool,
    name: String,
}

impl Scratch {
    /// `engine` is that of `parent`, and `id` is random.
    pub fn beside(parent: Server, engine: Engine, id: u128) -> Self {
        Self {
            parent,
            is_postgres: engine == Engine::Postgres,
            name: format!("casemate_test_{id:032x}"),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn target(&self) -> Target {
        let server = Server {
            database: self.name.clone(),
            ..self.parent.clone()
        };
        match self.is_postgres {
            true => Target::Postgres(server),
            false => Target::Mysql(server),
        }
    }

    pub async fn create(&self) -> Result<(), StartError> {
        self.run(&format!("CREATE DATABASE {}", self.name)).await
    }

    pub async fn remove(&self) -> Result<(), StartError> {
        // The server may not yet have noticed that the last sessions are gone.
        let force = if self.is_postgres { " (FORCE)" } else { "" };
        let sql = format!("DROP DATABASE IF EXISTS {}{force}", self.name);
        self.run(&sql).await
    }

    async fn run(&self, sql: &str) -> Result<(), StartError> {
        match self.is_postgres {
            true => Postgres::new(&self.parent, LONGEST)?.administer(sql).await,
            false => Mysql::new(&self.parent, LONGEST)?.administer(sql).await,
        }
    }
}
