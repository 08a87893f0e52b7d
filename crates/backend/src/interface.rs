//! What every engine does, in the same way.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use casemate_procedures::Migration;
use casemate_wire::database::{Field, Kind, Value};

use crate::{Fault, StartError};

/// One database. All of it runs on one thread, so no future need be `Send`.
#[allow(async_fn_in_trait)]
pub trait Backend: 'static {
    type Connection: Connection;

    /// It answers within a few seconds, even if the server does not.
    async fn connect(&self, access: Access) -> Result<Self::Connection, StartError>;

    /// Applies those that are new, in order, under a lock, on a connection of its own, and gives
    /// their versions. One that was applied and has since been edited or removed is an error,
    /// except that those newer than all of `migrations` get only a warning.
    async fn migrate(&self, migrations: &[Migration]) -> Result<Vec<i64>, StartError>;

    /// The versions that [`Backend::migrate`] would apply, with the same errors. It changes no
    /// table, and needs no right to.
    async fn pending(&self, migrations: &[Migration]) -> Result<Vec<i64>, StartError>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// The engine itself refuses any write.
    Read,
    Write,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    /// For one statement: at least `READ COMMITTED`.
    Statement,
    Serializable,
    /// For reads alone: they see one moment, and lock nothing.
    Snapshot,
}

/// When this is ready, the statement is stopped in the engine, and fails as `Cancelled`. It is not
/// polled again.
pub type Stop<'a> = Pin<&'a mut dyn Future<Output = ()>>;

/// No method is cancel-safe, and each ends in bounded time. After any of them the connection is idle
/// or broken, and a stop meant for one statement never reaches a later one.
///
/// A lost connection is `Unavailable`, and breaks it.
#[allow(async_fn_in_trait)]
pub trait Connection: 'static {
    /// The most reads that [`Connection::run_all`] is worth giving at once.
    const PIPELINE: usize = 1;

    /// Has the engine check a statement, without running it. Each declared column must be among
    /// its own exactly once, and of a fitting type where the engine knows types in advance.
    async fn check(&mut self, statement: &Statement) -> Result<(), Fault>;

    /// The statement stays prepared, in a bounded cache, and is prepared again if the schema has
    /// changed under it.
    ///
    /// A write belongs after [`Connection::begin`]. On its own it can commit, and then be reported
    /// as stopped, lost or refused.
    async fn run(&mut self, query: &Query<'_>, stop: Stop<'_>) -> Result<Rows, Fault>;

    /// Runs reads outside a transaction, sending each without waiting for those before it, and
    /// gives `answer` their results in order. If it is stopped, or must stop a statement, it returns
    /// with the rest unanswered.
    async fn run_all(
        &mut self,
        queries: &[Query<'_>],
        stop: Stop<'_>,
        mut answer: impl FnMut(Result<Rows, Fault>),
    ) {
        if let Some(first) = queries.first() {
            answer(self.run(first, stop).await);
        }
    }

    async fn begin(&mut self, isolation: Isolation) -> Result<(), Fault>;

    /// Success is durable. Any failure but `OutcomeUnknown` means that nothing was committed. In
    /// every case the transaction has ended.
    async fn commit(&mut self) -> Result<(), Fault>;

    /// It is no error if the engine has rolled back already. A failure breaks the connection.
    async fn rollback(&mut self);

    /// Whether it must be replaced.
    fn is_broken(&self) -> bool;

    /// The CPU clock of the thread on which the engine runs for it, if that is in this process.
    fn thread_cpu(&self) -> Duration {
        Duration::ZERO
    }

    async fn close(self);
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Statement {
    /// One statement in the engine's dialect. Its placeholders are `$1`, `$2` and so on for
    /// PostgreSQL, and a plain `?` for the others.
    pub sql: Arc<str>,
    /// One for each placeholder.
    pub slots: Vec<Slot>,
    /// Those that are wanted. They are found by name, in any case; others are passed over.
    pub columns: Vec<Field>,
    pub writes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    pub kind: Kind,
    /// Only for PostgreSQL.
    pub is_array: bool,
}

pub struct Query<'a> {
    pub statement: Arc<Statement>,
    /// One for each slot. Each value is NULL or passes `Type::admits`.
    pub arguments: Vec<Argument<'a>>,
    pub limits: Limits,
}

#[derive(Clone, Debug)]
pub enum Argument<'a> {
    One(&'a Value),
    Array(Vec<&'a Value>),
}

/// They are checked as rows arrive, and passing one stops the statement.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Past it, `ManyRows`. It does not apply to the rows that a write only changes.
    pub rows: usize,
    /// By `Value::size`. Past it, `TooLarge`.
    pub bytes: usize,
}

#[derive(Debug, Default, PartialEq)]
pub struct Rows {
    /// Row after row, each with the statement's `columns`. Each passes `Type::admits`, or the
    /// statement fails as `BadValue`.
    pub values: Vec<Value>,
    /// For a write with no `columns`, how many rows it matched. Otherwise, how many it returned.
    pub count: u64,
}
