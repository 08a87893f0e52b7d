//! Between a service and a database proxy. No SQL crosses, in either direction.
//!
//! A service binds a [`Handle`] to the [`Signature`] that it was built with, once per channel, and
//! then calls by handle. It waits for nothing in between: what is wrong with a binding is the
//! failure of each call through it. Every call and commit gets exactly one reply, in any order.

mod failure;
mod signature;
mod value;

use std::fmt;
use std::marker::PhantomData;

use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

pub use failure::{BadIdentity, Failure};
pub use signature::{Cardinality, Field, MAX_NAME, Parameter, Shape, Signature, Stamp, is_name};
pub use value::{DAYS, Kind, Type, Value};

use crate::{Context, MAX_FRAME, Message};

/// The most handles on one channel, and so the most procedures that one service can use.
pub const MAX_HANDLES: usize = 4096;

/// The most unanswered calls on one channel: several for each of thousands of clients.
pub const MAX_CALLS: usize = 16 * 1024;

/// The most transactions on one channel that have begun and not been ended.
pub const MAX_TRANSACTIONS: usize = 4096;

/// The most parameters, columns or sort orders of one procedure, and fields of one record.
pub const MAX_FIELDS: usize = 256;

/// The most items or records in one list.
pub const MAX_ITEMS: usize = 8192;

/// The most values in one call, all its lists included.
pub const MAX_VALUES: usize = 128 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Engine {
    Sqlite,
    Postgres,
    /// MariaDB too.
    Mysql,
}

impl Engine {
    pub const ALL: [Self; 3] = [Self::Sqlite, Self::Postgres, Self::Mysql];

    /// As a URL and an override's file name spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sqlite => "sqlite",
            Self::Postgres => "postgres",
            Self::Mysql => "mysql",
        }
    }
}

/// The service's number for a signature, below [`MAX_HANDLES`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Handle(pub u32);

/// The service's number for a call or a commit. No two unanswered ones on a channel have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CallId(pub u64);

/// The service's number for a transaction. No two open ones on a channel have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TransactionId(pub u64);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum ToProxy {
    Bind(Handle, Signature),
    Call(Call),
    /// The call is still answered, with its result if this came too late. A commit goes on.
    Cancel(CallId),
    /// Opens a transaction, and has no reply. Its calls run in the order in which they are sent.
    /// When one fails, or the transaction's deadline passes, it is rolled back, and its later calls
    /// and its commit fail. It stays open all the same, until `Commit` or `Rollback`.
    Begin(TransactionId),
    /// Ends a transaction, after its calls. Success is answered with `Output::Count(0)`.
    Commit(CallId, TransactionId),
    /// Ends a transaction at once, and has no reply. Its unanswered calls fail.
    Rollback(TransactionId),
}

impl Message for ToProxy {
    const LIMIT: usize = 4 * 1024 * 1024;
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub id: CallId,
    pub handle: Handle,
    /// One that is open on this channel.
    pub transaction: Option<TransactionId>,
    pub context: Context,
    /// For each parameter of the bound signature in turn, what its [`Shape`] says.
    #[serde(deserialize_with = "at_most::<MAX_VALUES, _, _>")]
    pub arguments: Vec<Value>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum FromProxy {
    Reply(Reply),
    /// Only to a web host, from a proxy on another machine that is stopping: send new calls on a
    /// new connection, and close this one when its calls and transactions have ended.
    Retiring,
}

impl Message for FromProxy {
    const LIMIT: usize = MAX_FRAME;
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub id: CallId,
    pub cost: Cost,
    pub outcome: Result<Output, Failure>,
}

/// What a call took of the database. One that never ran has only its wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cost {
    /// Its share of a worker's time.
    pub micros: u64,
    /// How many calls its last statement ran for.
    pub shared_by: u32,
    /// Its share of the CPU time that the proxy spent running it, SQLite's included.
    pub cpu_nanos: u64,
    /// How long it waited for a worker.
    pub queue_micros: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Output {
    /// Row after row, each with the columns of the bound signature, in its order.
    Rows(Vec<Value>),
    Count(u64),
}

/// Decodes at most `MOST` items, each of which can be far larger in memory than in a frame.
fn at_most<'de, const MOST: usize, D: Deserializer<'de>, T: Deserialize<'de>>(
    from: D,
) -> Result<Vec<T>, D::Error> {
    struct Bounded<T>(usize, PhantomData<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for Bounded<T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            write!(f, "at most {} items", self.0)
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Vec<T>, A::Error> {
            let mut items = Vec::with_capacity(sequence.size_hint().unwrap_or(0).min(MAX_FIELDS));
            while let Some(item) = sequence.next_element()? {
                if items.len() == self.0 {
                    return Err(A::Error::invalid_length(self.0 + 1, &self));
                }
                items.push(item);
            }
            Ok(items)
        }
    }

    from.deserialize_seq(Bounded(MOST, PhantomData))
}
