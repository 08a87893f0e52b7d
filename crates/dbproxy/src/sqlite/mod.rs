//! The engine: SQLite, through sqlx, which gives each connection a thread.
//!
//! - `open`: how connections are set up, and migrations.
//! - `query`: a procedure's SQL and arguments, as SQLite takes them.
//! - `result`: rows become values of their declared types, within limits.
//! - `interrupt`: stops a running statement.
//! - `fault`: the engine's errors become failures.

mod fault;
mod interrupt;
mod open;
mod query;
mod result;

use std::time::Instant;

use casemate_procedures::Procedure;
use casemate_wire::database::{Cardinality, Failure, Output, Value};
use sqlx::{Column, Connection as _, Executor, SqliteConnection, Statement};

pub(crate) use fault::{Fault, said, start_error};
pub(crate) use interrupt::Interrupt;
pub(crate) use open::migrate;
pub(crate) use query::{MAX_KEYS, Texts};
pub(crate) use result::MAX_RESULT_BYTES;

use crate::catalog::Entry;
use crate::turns::Lane;
use query::Query;

pub(crate) struct Connection {
    sqlite: SqliteConnection,
    interrupt: Interrupt,
    is_broken: bool,
}

impl Connection {
    /// Prepares a procedure, and gives the names of its columns.
    pub(crate) async fn columns(&mut self, texts: &Texts) -> sqlx::Result<Vec<String>> {
        let statement = self.sqlite.prepare(texts.for_one_call()).await?;
        let columns = statement.columns().iter();
        Ok(columns.map(|column| column.name().to_owned()).collect())
    }

    pub(crate) async fn has_row_for_no_keys(
        &mut self,
        procedure: &Procedure,
    ) -> Result<bool, String> {
        let row = self.sqlite.fetch_optional(query::for_no_keys(procedure));
        Ok(row.await.map_err(|error| said(&error))?.is_some())
    }

    /// What stops the next run, and no later one.
    pub(crate) fn interrupt(&self) -> Interrupt {
        self.interrupt.clone()
    }

    /// A write is committed, durably, only if its result is good. Not cancel-safe.
    pub(crate) async fn run(
        &mut self,
        entry: &Entry,
        arguments: &[Value],
        deadline: Instant,
    ) -> Result<Output, Fault> {
        let (sqlite, interrupt) = (&mut self.sqlite, &self.interrupt);
        let query = query::for_call(entry, arguments);
        let result = match entry.lane {
            Lane::Read => execute(sqlite, interrupt, entry, query, deadline).await,
            Lane::Write => write(sqlite, interrupt, entry, query, deadline).await,
        };
        self.settle(result).await
    }

    /// The rows for all of `keys`, which stand in for the key among `arguments`. Not cancel-safe.
    pub(crate) async fn run_merged(
        &mut self,
        entry: &Entry,
        arguments: &[Value],
        keys: &[&Value],
        deadline: Instant,
    ) -> Result<Vec<Value>, Fault> {
        self.interrupt.arm(deadline);
        let rows = self.sqlite.fetch(query::for_keys(entry, arguments, keys));
        let result = result::collect(rows, entry, Cardinality::Many).await;
        self.settle(result).await
    }

    async fn settle<T>(&mut self, result: Result<T, Fault>) -> Result<T, Fault> {
        if result.is_err() {
            self.is_broken = halt(&mut self.sqlite, &self.interrupt).await.is_err();
        }
        self.interrupt.reset();
        result
    }

    pub(crate) fn is_broken(&self) -> bool {
        self.is_broken
    }

    pub(crate) async fn close(self) {
        if let Err(error) = self.sqlite.close().await {
            tracing::warn!("cannot close the database: {error}");
        }
    }
}

async fn execute(
    sqlite: &mut SqliteConnection,
    interrupt: &Interrupt,
    entry: &Entry,
    query: Query,
    deadline: Instant,
) -> Result<Output, Fault> {
    interrupt.arm(deadline);
    Ok(match entry.procedure.signature.cardinality {
        Cardinality::Count => Output::Count(sqlite.execute(query).await?.rows_affected()),
        rows => Output::Rows(result::collect(sqlite.fetch(query), entry, rows).await?),
    })
}

/// Even one statement needs a transaction: on its own, it can commit and then report an interrupt,
/// or commit and return rows that are refused.
async fn write(
    sqlite: &mut SqliteConnection,
    interrupt: &Interrupt,
    entry: &Entry,
    query: Query,
    deadline: Instant,
) -> Result<Output, Fault> {
    let mut transaction = sqlite.begin_with("BEGIN IMMEDIATE").await?;
    let result = execute(&mut transaction, interrupt, entry, query, deadline).await;
    if result.is_err() {
        halt(&mut transaction, interrupt).await?;
    }
    interrupt.reset();
    match &result {
        Ok(_) => transaction.commit().await?,
        Err(_) => transaction.rollback().await?,
    }
    result
}

/// A statement whose rows are no longer read may still be running. This waits for its end.
async fn halt(sqlite: &mut SqliteConnection, interrupt: &Interrupt) -> Result<(), Failure> {
    interrupt.fire();
    sqlite.ping().await.map_err(|_| Failure::Unavailable)
}
