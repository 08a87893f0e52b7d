//! Between a service and a database proxy. No SQL crosses, in either direction.
//!
//! A service binds a [`Handle`] to the [`Signature`] that it was built with, once per channel, and
//! then calls by handle. It waits for nothing in between: what is wrong with a binding is the
//! failure of each call through it. Every call gets exactly one reply, in any order.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Context, MAX_FRAME, Message};

/// The most handles on one channel, and so the most procedures that one service can use.
pub const MAX_HANDLES: usize = 4096;

/// The most unanswered calls on one channel: several for each of thousands of clients.
pub const MAX_CALLS: usize = 16 * 1024;

/// The most parameters, and the most columns, of one procedure.
pub const MAX_FIELDS: usize = 256;

/// The most bytes in the name of a procedure, parameter or column. PostgreSQL allows no more.
pub const MAX_NAME: usize = 63;

/// Whether this can name a procedure, parameter or column. Such a name is safe to log.
pub fn is_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
    name.len() <= MAX_NAME
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(is_allowed)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    I64,
    F64,
    Bool,
    Text,
    Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Type {
    pub kind: Kind,
    pub nullable: bool,
}

impl Type {
    pub fn admits(self, value: &Value) -> bool {
        match value {
            Value::Null => self.nullable,
            Value::I64(_) => self.kind == Kind::I64,
            // SQLite would store NULL in its place.
            Value::F64(number) => self.kind == Kind::F64 && !number.is_nan(),
            Value::Bool(_) => self.kind == Kind::Bool,
            Value::Text(_) => self.kind == Kind::Text,
            Value::Bytes(_) => self.kind == Kind::Bytes,
        }
    }
}

/// As an annotation spells it.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.kind {
            Kind::I64 => "i64",
            Kind::F64 => "f64",
            Kind::Bool => "bool",
            Kind::Text => "text",
            Kind::Bytes => "bytes",
        })?;
        f.write_str(if self.nullable { "?" } else { "" })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Value {
    Null,
    I64(i64),
    F64(f64),
    Bool(bool),
    Text(String),
    Bytes(#[serde(with = "serde_bytes")] Vec<u8>),
}

impl Value {
    /// The bytes that it takes in memory, which are no fewer than in a frame.
    pub fn size(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Text(text) => text.len(),
                Self::Bytes(bytes) => bytes.len(),
                _ => 0,
            }
    }
}

/// A parameter or a column.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub ty: Type,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cardinality {
    /// Exactly one row.
    One,
    /// One row or none.
    Opt,
    Many,
    /// No rows, but the number that were changed.
    Count,
}

/// As an annotation spells it.
impl fmt::Display for Cardinality {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::One => ":one",
            Self::Opt => ":opt",
            Self::Many => ":many",
            Self::Count => ":count",
        })
    }
}

/// All that a service knows of a procedure. The proxy matches its fields by name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    pub name: String,
    pub cardinality: Cardinality,
    #[serde(deserialize_with = "fields")]
    pub parameters: Vec<Field>,
    #[serde(deserialize_with = "fields")]
    pub columns: Vec<Field>,
}

/// The service's number for a signature, below [`MAX_HANDLES`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Handle(pub u32);

/// The service's number for a call. No two unanswered calls on a channel have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CallId(pub u64);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum ToProxy {
    Bind(Handle, Signature),
    Call(Call),
    /// The call is still answered, with its result if this came too late.
    Cancel(CallId),
}

impl Message for ToProxy {
    const LIMIT: usize = 4 * 1024 * 1024;
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub id: CallId,
    pub handle: Handle,
    pub context: Context,
    /// One for each parameter of the bound signature, in its order.
    #[serde(deserialize_with = "fields")]
    pub arguments: Vec<Value>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum FromProxy {
    Reply(Reply),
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

/// What a call took of the database. All zero for one that never ran.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cost {
    /// Its share of a worker's time.
    pub micros: u64,
    /// How many calls its last statement ran for.
    pub shared_by: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Output {
    /// Row after row, each with the columns of the bound signature, in its order.
    Rows(Vec<Value>),
    Count(u64),
}

/// Why a call has no result. What the engine said stays in the proxy's log, as it can quote SQL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Failure {
    #[error("it is not granted")]
    Denied,
    #[error("the database has no such procedure")]
    Unknown,
    /// The text names a field and its types.
    #[error("it has changed since the service was built: {0}")]
    Mismatch(String),
    #[error("an argument does not fit its declared type")]
    BadArgument,
    #[error("a value in the result does not fit its declared type; the proxy's log says which")]
    BadValue,
    #[error("it is declared `:one`, and found no row")]
    NoRow,
    #[error("it found more than one row, and is not declared `:many`")]
    ManyRows,
    #[error("its result is over the limit of rows or bytes")]
    TooLarge,
    #[error("it would break a unique constraint")]
    Unique,
    #[error("it would break a foreign key")]
    ForeignKey,
    #[error("it would break a check or not-null constraint")]
    Check,
    #[error("it passed its deadline")]
    Timeout,
    #[error("it was cancelled")]
    Cancelled,
    #[error("too many calls are waiting")]
    Overloaded,
    #[error("the database is unavailable")]
    Unavailable,
    #[error("the statement failed; the proxy's log says why")]
    Failed,
}

/// Decodes at most [`MAX_FIELDS`] items, each of which can be far larger in memory than in a frame.
fn fields<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<Vec<T>, D::Error> {
    struct Bounded<T>(PhantomData<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for Bounded<T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            write!(f, "at most {MAX_FIELDS} items")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Vec<T>, A::Error> {
            let mut items = Vec::with_capacity(sequence.size_hint().unwrap_or(0).min(MAX_FIELDS));
            while let Some(item) = sequence.next_element()? {
                if items.len() == MAX_FIELDS {
                    return Err(A::Error::invalid_length(MAX_FIELDS + 1, &self));
                }
                items.push(item);
            }
            Ok(items)
        }
    }

    from.deserialize_seq(Bounded(PhantomData))
}
