//! Statements and transactions.

use std::time::Duration;

use casemate_wire::database::Failure;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use sqlx::Statement as _;
use sqlx::mysql::{MySqlQueryResult, MySqlRow};
use sqlx::{AssertSqlSafe, Connection as _, Either, Executor, MySqlConnection, Row, SqlSafeStr};
use tokio::task::coop::consume_budget;
use tokio::time::{Instant, sleep};

use super::kill::{Ending, Killer};
use super::session::{PATIENCE, close, promptly, within};
use super::{errors, values};
use crate::rows::Collector;
use crate::{Connection, Fault, Isolation, Query, Rows, Statement, Stop};

/// How long after `longest` a statement is stopped from here, if the server has not ended it.
const OVERRUN: Duration = Duration::from_secs(1);

type Answer<'a> = BoxStream<'a, sqlx::Result<Either<MySqlQueryResult, MySqlRow>>>;

pub struct MysqlConnection {
    /// `None` once it is broken, so that the server frees its locks at once.
    link: Option<MySqlConnection>,
    killer: Killer,
    longest: Duration,
    transaction: Transaction,
}

#[derive(Clone, Copy, PartialEq)]
enum Transaction {
    None,
    Open,
    /// The server may have rolled it back, and would then commit each later statement by itself.
    Failed,
}

/// Why a statement gave no rows.
enum Halt {
    /// The statement has ended.
    Server(sqlx::Error),
    /// It may still be running.
    Here(Fault),
}

impl MysqlConnection {
    pub(super) fn new(link: MySqlConnection, killer: Killer, longest: Duration) -> Self {
        let (link, transaction) = (Some(link), Transaction::None);
        Self {
            link,
            killer,
            longest,
            transaction,
        }
    }

    fn link(&mut self) -> Result<&mut MySqlConnection, Fault> {
        self.link.as_mut().ok_or_else(lost)
    }

    fn fault(&mut self, error: &sqlx::Error) -> Fault {
        if errors::breaks(error) {
            self.link = None;
        }
        errors::fault(error)
    }

    async fn execute(&mut self, query: &Query<'_>, mut stop: Stop<'_>) -> Result<Rows, Fault> {
        let mut result = self.attempt(query, stop.as_mut()).await;
        // The server prepares a statement again by itself, but gives up after a few tries.
        if let Err(Halt::Server(error)) = &result
            && errors::number(error) == Some(errors::NEEDS_PREPARING)
        {
            let cleared = promptly(self.link()?.clear_cached_statements()).await;
            cleared.map_err(|error| self.fault(&error))?;
            result = self.attempt(query, stop).await;
        }
        result.map_err(|halt| match halt {
            Halt::Server(error) => self.fault(&error),
            Halt::Here(fault) => fault,
        })
    }

    /// It leaves nothing running.
    async fn attempt(&mut self, query: &Query<'_>, stop: Stop<'_>) -> Result<Rows, Halt> {
        let link = self.link.as_mut().ok_or_else(lost)?;
        let sql = AssertSqlSafe(query.statement.sql.clone());
        let began = Instant::now();
        let mut answer = link.fetch_many(sqlx::query_with(sql, values::bind(&query.arguments)?));
        let result = tokio::select! {
            // The statement is under way before a stop is looked at, or ending it would start it.
            biased;
            result = collect(&mut answer, query) => result,
            () = stop => Err(Halt::Here(Failure::Cancelled.into())),
            () = sleep(self.longest.saturating_add(OVERRUN)) => Err(Halt::Here(Failure::Timeout.into())),
        };
        match result {
            // When the server's own limit cuts SLEEP or BENCHMARK short, they succeed.
            Ok(_) if began.elapsed() >= self.longest => {
                return Err(Halt::Here(Failure::Timeout.into()));
            }
            Ok(_) | Err(Halt::Server(_)) => return result,
            Err(Halt::Here(_)) => {}
        }
        let is_sound = match self.killer.end(discard(answer)).await {
            Ending::ByItself => true,
            // A kill that came too late is spent on this.
            Ending::Killed => promptly(link.execute("DO 0")).await.is_ok(),
            Ending::Unsure => false,
        };
        if !is_sound {
            self.link = None;
        }
        result
    }
}

impl Connection for MysqlConnection {
    async fn check(&mut self, statement: &Statement) -> Result<(), Fault> {
        let limit = self.longest.saturating_add(PATIENCE);
        let link = self.link()?;
        let prepared = within(limit, async {
            // One from the cache would describe the schema as it was.
            link.clear_cached_statements().await?;
            link.prepare(AssertSqlSafe(statement.sql.clone()).into_sql_str())
                .await
        });
        let prepared = prepared.await.map_err(|error| self.fault(&error))?;
        let found = prepared
            .parameters()
            .map_or(0, |them| them.right_or_else(<[_]>::len));
        let wanted = statement.slots.len();
        if found != wanted {
            let detail = format!("the engine finds {found} placeholders in it, and not {wanted}");
            return Err(Fault::new(Failure::Failed, detail));
        }
        values::check(statement, prepared.columns())
    }

    async fn run(&mut self, query: &Query<'_>, stop: Stop<'_>) -> Result<Rows, Fault> {
        match self.transaction {
            Transaction::Failed => Err(Failure::Aborted.into()),
            Transaction::Open => {
                let result = self.execute(query, stop).await;
                result.inspect_err(|_| self.transaction = Transaction::Failed)
            }
            Transaction::None => self.execute(query, stop).await,
        }
    }

    async fn begin(&mut self, isolation: Isolation) -> Result<(), Fault> {
        // After an insert that adds no row, the last id would be that of an earlier caller's.
        let sql = match isolation {
            Isolation::Statement => "DO LAST_INSERT_ID(0); START TRANSACTION",
            Isolation::Serializable => {
                "DO LAST_INSERT_ID(0); SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; START TRANSACTION"
            }
            Isolation::Snapshot => {
                "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; START TRANSACTION"
            }
        };
        if let Err(error) = promptly(self.link()?.execute(sql)).await {
            self.link = None;
            return Err(Fault::new(Failure::Unavailable, error));
        }
        self.transaction = Transaction::Open;
        Ok(())
    }

    async fn commit(&mut self) -> Result<(), Fault> {
        if self.transaction == Transaction::Failed {
            self.rollback().await;
            return Err(Failure::Aborted.into());
        }
        self.transaction = Transaction::None;
        let limit = self.longest.saturating_add(PATIENCE);
        let Err(error) = within(limit, self.link()?.execute("COMMIT")).await else {
            return Ok(());
        };
        let fault = errors::fault(&error);
        // Only a conflict says that it was rolled back. Other errors can follow the commit itself.
        if fault.failure == Failure::Conflict {
            self.rollback().await;
            return Err(fault);
        }
        self.link = None;
        Err(Fault::new(Failure::OutcomeUnknown, fault))
    }

    async fn rollback(&mut self) {
        self.transaction = Transaction::None;
        if let Some(link) = &mut self.link
            && promptly(link.execute("ROLLBACK")).await.is_err()
        {
            self.link = None;
        }
    }

    fn is_broken(&self) -> bool {
        self.link.is_none()
    }

    async fn close(self) {
        if let Some(link) = self.link {
            close(link).await;
        }
    }
}

impl From<Fault> for Halt {
    fn from(fault: Fault) -> Self {
        Self::Here(fault)
    }
}

fn lost() -> Fault {
    Fault::new(Failure::Unavailable, "the connection was lost")
}

async fn collect(answer: &mut Answer<'_>, query: &Query<'_>) -> Result<Rows, Halt> {
    let Statement {
        columns, writes, ..
    } = &*query.statement;
    let only_counts = *writes && columns.is_empty();
    let mut collector = Collector::new(query.limits);
    let (mut layout, mut matched, mut returned) = (None, 0, 0);
    while let Some(item) = answer.try_next().await.map_err(Halt::Server)? {
        match item {
            Either::Left(done) => (layout, matched) = (None, matched + done.rows_affected()),
            Either::Right(_) if only_counts => returned += 1,
            Either::Right(row) => {
                // From the row, as the schema may have changed since the statement was prepared.
                let layout = match &mut layout {
                    Some(layout) => layout,
                    None => layout.insert(values::layout(columns, row.columns())?),
                };
                collector.row()?;
                for (field, column) in columns.iter().zip(layout) {
                    collector.push(field, column.read(&row, field.ty.kind), &*column)?;
                }
            }
        }
        // sqlx never yields while the socket has data.
        consume_budget().await;
    }
    let mut rows = collector.finish();
    if only_counts {
        rows.count = matched.max(returned);
    }
    Ok(rows)
}

/// Whether the connection is sound at the end.
async fn discard(mut answer: Answer<'_>) -> bool {
    while let Some(item) = answer.next().await {
        if let Err(error) = item {
            return !errors::breaks(&error);
        }
        consume_budget().await;
    }
    true
}
