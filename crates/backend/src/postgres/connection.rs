//! Statements and transactions.

use std::time::Duration;

use casemate_wire::database::Failure;
use tokio::time::{sleep, timeout};

use super::decode::can_fit;
use super::fault::{Trouble, is_rolled_back, said};
use super::pipeline;
use super::prepare::{Cache, Prepared, prepare};
use super::session::Session;
use crate::{Access, Connection, Fault, Isolation, Query, Rows, Statement, Stop};

/// A server that is this late, past its own limit on a statement, has stopped answering.
const LATE: Duration = Duration::from_secs(3);

/// How often one call prepares its statements again, for a schema that keeps changing.
const RETRIES: usize = 3;

pub struct PostgresConnection {
    session: Session,
    cache: Cache,
    longest: Duration,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Idle,
    /// Nothing has run in it, so it can begin again unnoticed.
    Begun(Isolation),
    InTransaction,
    /// A statement has failed, though the server may not think so.
    Aborted,
}

impl PostgresConnection {
    pub(super) fn new(session: Session, access: Access, longest: Duration) -> Self {
        Self {
            session,
            cache: Cache::new(access),
            longest,
            state: State::Idle,
        }
    }

    /// Answers at least the first of `queries`.
    async fn execute(
        &mut self,
        mut queries: &[Query<'_>],
        mut stop: Stop<'_>,
        mut answer: impl FnMut(Result<Rows, Fault>),
    ) {
        for retries in (0..=RETRIES).rev() {
            let (client, in_transaction) = (&self.session.client, self.state != State::Idle);
            let patience = self.longest.saturating_mul(queries.len() as u32);
            let mut answered = 0;
            let work = pipeline::run(client, &mut self.cache, queries, in_transaction, |result| {
                answered += 1;
                answer(result);
            });
            let result = tokio::select! {
                biased;
                () = stop.as_mut() => Err(Trouble::Unfinished(Failure::Cancelled.into())),
                result = work => result,
                () = sleep(patience.saturating_add(LATE)) => Err(silence()),
            };
            let Err(trouble) = result else { return };
            queries = &queries[answered..];
            if matches!(trouble, Trouble::Stale(_)) {
                self.cache.clear();
                if retries > 0 && self.start_again().await {
                    continue;
                }
                // The rest of the pipeline may be running.
                self.session.halt().await;
            }
            return answer(Err(self.recover(trouble).await));
        }
    }

    /// Whether a statement that has failed can run again, as if for the first time.
    async fn start_again(&mut self) -> bool {
        match self.state {
            State::Idle => true,
            State::Begun(isolation) => {
                self.rollback().await;
                self.begin(isolation).await.is_ok()
            }
            State::InTransaction | State::Aborted => false,
        }
    }

    async fn execute_one(&mut self, query: &Query<'_>, stop: Stop<'_>) -> Result<Rows, Fault> {
        let mut result = Err(Failure::Failed.into());
        let queries = std::slice::from_ref(query);
        self.execute(queries, stop, |answer| result = answer).await;
        if self.state != State::Idle {
            self.state = match result {
                Ok(_) => State::InTransaction,
                Err(_) => State::Aborted,
            };
        }
        result
    }

    /// Leaves the connection idle or broken.
    async fn recover(&mut self, trouble: Trouble) -> Fault {
        match trouble {
            Trouble::Refused(_) | Trouble::Stale(_) => {}
            Trouble::Unfinished(_) => self.session.halt().await,
            Trouble::Lost(_) => self.session.abandon(),
        }
        trouble.into_fault()
    }

    /// For a request that takes the server no time.
    async fn command(&mut self, sql: &str) -> Result<(), Fault> {
        self.usable()?;
        let trouble = match timeout(LATE, self.session.client.batch_execute(sql)).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) => Trouble::new(&error, self.cache.access),
            Err(_) => silence(),
        };
        Err(self.recover(trouble).await)
    }

    async fn send_commit(&mut self) -> Result<(), Fault> {
        // The server answers the COMMIT of a failed transaction with ROLLBACK, which tokio-postgres
        // takes for success. The SELECT fails in such a transaction.
        let commit = self.session.client.batch_execute("SELECT; COMMIT");
        let detail = match timeout(self.longest.saturating_add(LATE), commit).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) if is_rolled_back(&error) => {
                return Err(self.recover(Trouble::new(&error, self.cache.access)).await);
            }
            Ok(Err(error)) => said(&error),
            Err(_) => silence().into_fault().to_string(),
        };
        self.session.abandon();
        Err(Fault::new(Failure::OutcomeUnknown, detail))
    }

    fn usable(&self) -> Result<(), Fault> {
        match self.is_broken() {
            true => Err(Fault::new(Failure::Unavailable, "the connection was lost")),
            false => Ok(()),
        }
    }
}

impl Connection for PostgresConnection {
    const PIPELINE: usize = 64;

    async fn check(&mut self, statement: &Statement) -> Result<(), Fault> {
        self.usable()?;
        let handle = prepare(&self.session.client, statement, self.state != State::Idle);
        let prepared = match timeout(self.longest.saturating_add(LATE), handle).await {
            Ok(Ok(handle)) => Prepared::new(handle, statement),
            Ok(Err(error)) => Err(Trouble::new(&error, self.cache.access)),
            Err(_) => Err(silence()),
        };
        let prepared = match prepared {
            Ok(prepared) => prepared,
            Err(trouble) => return Err(self.recover(trouble).await),
        };
        for (column, &place) in statement.columns.iter().zip(&prepared.places) {
            let (name, ty) = (&column.name, column.ty);
            let found = prepared.handle.columns()[place].type_();
            if !can_fit(found, ty.kind) {
                let detail = format!("column `{name}` is `{ty}`, which no {found} can be");
                return Err(Fault::new(Failure::BadValue, detail));
            }
        }
        Ok(())
    }

    async fn run(&mut self, query: &Query<'_>, stop: Stop<'_>) -> Result<Rows, Fault> {
        self.usable()?;
        match self.state {
            State::Aborted => Err(Failure::Aborted.into()),
            _ => self.execute_one(query, stop).await,
        }
    }

    async fn run_all(
        &mut self,
        queries: &[Query<'_>],
        stop: Stop<'_>,
        mut answer: impl FnMut(Result<Rows, Fault>),
    ) {
        match queries {
            [] => {}
            [first, ..] if self.state != State::Idle || self.is_broken() => {
                answer(self.run(first, stop).await);
            }
            _ => self.execute(queries, stop, answer).await,
        }
    }

    async fn begin(&mut self, isolation: Isolation) -> Result<(), Fault> {
        // The server would only warn.
        if self.state != State::Idle {
            return Err(Fault::new(Failure::Failed, "a transaction is open already"));
        }
        let sql = match isolation {
            Isolation::Statement => "BEGIN ISOLATION LEVEL READ COMMITTED",
            Isolation::Serializable => "BEGIN ISOLATION LEVEL SERIALIZABLE",
            Isolation::Snapshot => "BEGIN ISOLATION LEVEL REPEATABLE READ",
        };
        let result = self.command(sql).await;
        self.state = State::Begun(isolation);
        if result.is_err() {
            self.rollback().await;
        }
        result
    }

    async fn commit(&mut self) -> Result<(), Fault> {
        let result = match (self.usable(), self.state) {
            (Err(fault), _) => Err(fault),
            (_, State::Idle | State::Aborted) => Err(Failure::Aborted.into()),
            (_, State::Begun(_) | State::InTransaction) => self.send_commit().await,
        };
        match result {
            Ok(()) => self.state = State::Idle,
            Err(_) => self.rollback().await,
        }
        result
    }

    async fn rollback(&mut self) {
        if self.state != State::Idle && self.command("ROLLBACK").await.is_err() {
            self.session.abandon();
        }
        self.state = State::Idle;
    }

    fn is_broken(&self) -> bool {
        self.session.is_broken()
    }

    async fn close(self) {
        self.session.close().await;
    }
}

fn silence() -> Trouble {
    Trouble::Lost(Fault::new(
        Failure::Unavailable,
        "the server has stopped answering",
    ))
}
