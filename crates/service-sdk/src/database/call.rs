//! One call, from its arguments to its result.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;

use casemate_wire::database::{Failure, Output, Value};
use tokio::time::{Instant, timeout_at};

use super::error::Cause;
use super::private::Procedure;
use super::proxies::Database;
use super::transaction::Progress;
use super::{Db, DbError};
use crate::identity::Refusal;

impl Db {
    /// `read` gives nothing for an output that does not fit the signature.
    pub(super) async fn call<T>(
        &self,
        procedure: &Procedure,
        arguments: Vec<Value>,
        read: fn(Output) -> Option<T>,
    ) -> Result<T, DbError> {
        // First, so that every way out but success dooms the transaction.
        let step = self.transaction.as_deref().map(Progress::step);
        let (site, stamp) = (&self.proxies.0, procedure.stamp());
        let place = site.find(stamp)?;
        let database = &site.databases[place];

        let mut may_commit = false;
        let exchange = async {
            if let Some(container) = &self.container {
                container.call_database()?;
            }
            let _permit = database.permit()?;
            let (handle, signature) = (procedure.handle()?, &stamp.signature);
            let (channel, transaction) = match &step {
                None => (database.channel().await?, None),
                // Boxed, so that a plain call's future is no larger for it.
                Some(step) => {
                    let (channel, id) = Box::pin(step.join(site, place)).await?;
                    (channel, Some(id))
                }
            };
            let call = channel.send(handle, signature, transaction, self.context(), arguments)?;
            may_commit = signature.writes && transaction.is_none();
            read(call.reply(self.container.as_deref()).await?).ok_or(Cause::BadReply)
        };
        let result = {
            let exchange = pin!(timeout_at(self.deadline(database), exchange));
            self.unless_cancelled(exchange).await
        };
        match result.and_then(|in_time| in_time.unwrap_or(Err(Cause::Silence))) {
            Ok(output) => {
                if let Some(step) = step {
                    step.succeed();
                }
                Ok(output)
            }
            Err(cause) => {
                if let Cause::Overspent(_) = cause {
                    // A handler is dropped here, and cannot go round and try again.
                    tokio::task::yield_now().await;
                }
                let cause = self.explain(cause, may_commit);
                Err(site.error(&database.name, &stamp.signature.name, cause))
            }
        }
    }

    /// A task that holds the request's `Db` loses its calls too, even if it is not attached.
    async fn unless_cancelled<F: Future>(&self, mut call: Pin<&mut F>) -> Result<F::Output, Cause> {
        let mut listener = self.listener();
        let result = poll_fn(|cx| -> Poll<Result<_, Cause>> {
            if let Some(listener) = &mut listener {
                listener.listen(cx.waker())?;
            }
            call.as_mut().poll(cx).map(Ok)
        });
        result.await
    }

    /// When to give up on a call or a commit that is made now.
    pub(super) fn deadline(&self, database: &Database) -> Instant {
        let latest = Instant::now() + database.patience();
        self.expires.map_or(latest, |expires| expires.min(latest))
    }

    /// `may_commit` is whether the proxy was sent something that changes the database for good.
    #[cold]
    pub(super) fn explain(&self, cause: Cause, may_commit: bool) -> Cause {
        match cause {
            Cause::Lost | Cause::Silence | Cause::Overspent(_) if may_commit => {
                Cause::Unanswered(Box::new(cause))
            }
            Cause::Failure(Failure::Identity(why)) => {
                Cause::Refused(Refusal::new(why, self.source, self.policy().as_deref()))
            }
            other => other,
        }
    }
}
