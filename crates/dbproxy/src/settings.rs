//! What the launcher tells a proxy.

use std::collections::BTreeMap;
use std::time::Duration;

use casemate_backend::Target;
use casemate_procedures::{Migration, Procedure};
use casemate_wire::control::SecretBytes;
use casemate_wire::identity::IdentitySettings;
use serde::{Deserialize, Serialize};

/// What the process is to do. Only the first count: a proxy that must change is replaced.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Task {
    Serve(Settings),
    /// Passes calls on to a proxy on another machine.
    Forward(casemate_remote::ForwardSettings),
    /// This and the rest do one thing, log what came of it, and exit with 0 if it went well.
    Migrate {
        name: String,
        target: Target,
        migrations: Vec<Migration>,
    },
    /// Has the engine check every procedure, and changes no database. For SQLite with migrations
    /// it builds a scratch database in its temporary directory, and never opens the real one.
    Check(Settings),
    /// Writes a consistent copy of this SQLite file to the descriptor that comes as its product.
    Backup {
        file: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// The config's name for the database.
    pub name: String,
    pub target: Target,
    pub migrations: Vec<Migration>,
    pub migrated_by: MigratedBy,
    pub procedures: Vec<Procedure>,
    pub limits: Limits,
    pub identity: Option<IdentitySettings>,
    pub revocation: Option<Revocation>,
    /// For a proxy that web hosts connect to. It is given a listening socket.
    pub remote: Option<Remote>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MigratedBy {
    Proxy,
    /// A process with credentials of its own, which has finished before the proxy starts.
    Migrator,
    /// `casemate migrate`.
    Operator,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// In one result.
    pub rows: usize,
    pub bytes: usize,
    /// From a call's arrival to its end.
    pub call_timeout: Duration,
    /// How long a service's transaction may hold a worker.
    pub transaction_timeout: Duration,
    /// Unanswered, for one service, over all its channels.
    pub calls: usize,
    pub readers: usize,
    /// How many of those one service's slow reads may hold, while another service is active.
    pub slow_readers: usize,
    /// 1 for SQLite.
    pub writers: usize,
}

/// A token is live for as long as this procedure finds a row for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revocation {
    /// It is an `:opt` read of one statement, with no parameters, that names `:current_` something.
    pub procedure: String,
    pub remembered_for: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Remote {
    pub tls: casemate_remote::ServerTls,
    /// By the name of the service on the web hosts. Each has a token.
    pub clients: BTreeMap<String, Grant>,
}

/// What may be called on one channel, for as long as it lasts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    /// By name, without the database's, each with its rate if it has one.
    pub procedures: BTreeMap<String, Option<Rate>>,
    /// The 20 bytes with which this service logs in to a proxy on another machine.
    pub token: Option<SecretBytes>,
}

/// So many calls in each such period, all of which may come at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rate {
    pub calls: u32,
    pub period: Duration,
}
