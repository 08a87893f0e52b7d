//! Calls that take effect together, or not at all.

use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Wake, Waker};
use std::{fmt, mem};

use casemate_wire::database::{Failure, Output, TransactionId};
use tokio::time::timeout_at;

use super::channel::Channel;
use super::error::Cause;
use super::proxies::Site;
use super::{Db, DbError};
use crate::budget::Listener;

/// A serializable transaction on one database. Pass it wherever a [`Db`] is wanted.
///
/// ```no_run
/// # use casemate::{Db, DbError};
/// # mod db {
/// #     pub async fn debit(_: &super::Db, _: i64, _: i64) -> Result<u64, super::DbError> { Ok(1) }
/// #     pub use debit as credit;
/// # }
/// async fn transfer(db: &Db, from: i64, to: i64, cents: i64) -> Result<(), DbError> {
///     let tx = db.transaction();
///     db::debit(&tx, from, cents).await?;
///     db::credit(&tx, to, cents).await?;
///     tx.commit().await
/// }
/// # fn main() {}
/// ```
///
/// Dropping it rolls it back. So does any call in it that fails, or is dropped before its answer:
/// later calls and the commit then fail with [`Aborted`](super::DbErrorKind::Aborted). After a
/// [`Conflict`](super::DbErrorKind::Conflict) it is safe to start again with a new one.
///
/// It holds one of the database's writers, for no longer than the config's `transaction_timeout`.
/// Wait for nothing slow inside it, and not for a write through the outer [`Db`], which may be
/// waiting for that writer.
#[must_use = "a transaction is rolled back unless it is committed"]
pub struct Transaction {
    db: Db,
    progress: Arc<Progress>,
    /// Rolls it back if a budget cancels the request, whichever task holds it.
    _listener: Option<Listener>,
}

impl Db {
    /// A transaction, which begins with its first call, on that call's database.
    ///
    /// Transactions do not nest: if `self` is in one, both fail.
    pub fn transaction(&self) -> Transaction {
        let progress = Arc::<Progress>::default();
        if let Some(outer) = &self.transaction {
            outer.lock().doom(Cause::Nested);
            progress.lock().doom(Cause::Nested);
        }
        let mut db = self.clone();
        db.transaction = Some(progress.clone());
        let mut listener = self.listener();
        if let Some(listener) = &mut listener
            && let Err(overspent) = listener.listen(&Waker::from(progress.clone()))
        {
            progress.lock().doom(overspent.into());
        }
        Transaction {
            db,
            progress,
            _listener: listener,
        }
    }
}

impl Transaction {
    /// Makes its calls' changes lasting. With no calls, it does nothing.
    ///
    /// Not cancel-safe: if the future is dropped, the commit may go on.
    ///
    /// # Errors
    ///
    /// After any error but [`OutcomeUnknown`](super::DbErrorKind::OutcomeUnknown), nothing has
    /// changed.
    pub async fn commit(self) -> Result<(), DbError> {
        let Some(lease) = self.progress.finish().map_err(DbError::of_commit)? else {
            return Ok(());
        };
        let database = &self.db.proxies.0.databases[lease.database];
        let mut is_sent = false;
        let exchange = async {
            let _permit = database.permit()?;
            let commit = lease.channel.commit(lease.id)?;
            is_sent = true;
            let reply = commit.reply(self.db.container.as_deref()).await;
            reply.map(|_: Output| ())
        };
        let result = timeout_at(self.db.deadline(database), exchange).await;
        let result = result.unwrap_or(Err(Cause::Silence));
        result.map_err(|cause| DbError::of_commit(self.db.explain(cause, is_sent)))
    }
}

impl Deref for Transaction {
    type Target = Db;

    fn deref(&self) -> &Db {
        &self.db
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        self.progress.lock().stage = Stage::Over(Cause::Ended);
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Transaction").field(&self.db).finish()
    }
}

/// How far a transaction has come. Every [`Db`] in it shares this.
#[derive(Default)]
pub(super) struct Progress(Mutex<State>);

#[derive(Default)]
struct State {
    stage: Stage,
    /// Calls that have started, and have neither succeeded nor failed.
    steps: usize,
}

#[derive(Default)]
enum Stage {
    #[default]
    Unbegun,
    Open(Lease),
    /// With what any further call is told.
    Over(Cause),
}

/// A transaction that a proxy knows of. Dropping it rolls it back, unless its commit was sent.
struct Lease {
    /// By its place.
    database: usize,
    channel: Arc<Channel>,
    id: TransactionId,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.channel.end(self.id);
    }
}

impl State {
    /// Rolls back at once, so that the writer is free while the handler goes on.
    fn doom(&mut self, cause: Cause) {
        if !matches!(self.stage, Stage::Over(_)) {
            self.stage = Stage::Over(cause);
        }
    }
}

impl Progress {
    pub(super) fn step(&self) -> Step<'_> {
        self.lock().steps += 1;
        Step {
            progress: self,
            has_succeeded: false,
        }
    }

    /// Allows no more calls, and gives what there is to commit.
    fn finish(&self) -> Result<Option<Lease>, Cause> {
        let mut state = self.lock();
        match mem::replace(&mut state.stage, Stage::Over(Cause::Ended)) {
            Stage::Over(cause) => Err(cause),
            // A clone's call could yet fail, after the rest had been committed.
            _ if state.steps > 0 => Err(Cause::Unfinished),
            Stage::Unbegun => Ok(None),
            Stage::Open(lease) => Ok(Some(lease)),
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Its request has been cancelled.
impl Wake for Progress {
    fn wake(self: Arc<Self>) {
        self.lock().doom(Failure::Aborted.into());
    }
}

/// One call in a transaction. Dropping it dooms the transaction.
pub(super) struct Step<'a> {
    progress: &'a Progress,
    has_succeeded: bool,
}

impl Step<'_> {
    /// Where to send a call to the database at `place`. The first begins the transaction.
    pub(super) async fn join(
        &self,
        site: &Site,
        place: usize,
    ) -> Result<(Arc<Channel>, TransactionId), Cause> {
        let mut newest: Option<Arc<Channel>> = None;
        loop {
            {
                // Another call may have begun or doomed it, while this one waited for a channel.
                let stage = &mut self.progress.lock().stage;
                if let (Stage::Unbegun, Some(channel)) = (&*stage, newest.take()) {
                    *stage = Stage::Open(Lease {
                        database: place,
                        id: channel.begin()?,
                        channel,
                    });
                }
                match stage {
                    Stage::Unbegun => {}
                    Stage::Open(lease) if lease.database == place => {
                        return Ok((lease.channel.clone(), lease.id));
                    }
                    Stage::Open(lease) => {
                        let first = site.databases[lease.database].name.clone();
                        return Err(Cause::SecondDatabase(first));
                    }
                    Stage::Over(cause) => return Err(cause.clone()),
                }
            }
            newest = Some(site.databases[place].channel().await?);
        }
    }

    pub(super) fn succeed(mut self) {
        self.has_succeeded = true;
    }
}

impl Drop for Step<'_> {
    fn drop(&mut self) {
        let mut state = self.progress.lock();
        state.steps -= 1;
        if !self.has_succeeded {
            state.doom(Failure::Aborted.into());
        }
    }
}
