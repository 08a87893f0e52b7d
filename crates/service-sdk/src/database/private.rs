//! What the code from `procedures!` is made of. None of it is for use by hand.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use casemate_wire::database::{Cardinality, Field, Handle, MAX_HANDLES, Output, Signature, Value};
pub use casemate_wire::database::{Kind, Type};
pub use serde;

/// For this crate's tests, which play the launcher and the proxy.
pub use super::Proxies;
use super::error::Cause;
use super::{Db, DbError};

type Fields = &'static [(&'static str, Type)];

/// A procedure as the service was built with it.
pub struct Procedure {
    pub(super) database: Option<&'static str>,
    pub(super) name: &'static str,
    parameters: Fields,
    columns: Fields,
    /// Given out on first use, and the same on every channel.
    handle: OnceLock<Handle>,
}

impl Procedure {
    /// For a `static`.
    pub const fn new(
        database: Option<&'static str>,
        name: &'static str,
        parameters: Fields,
        columns: Fields,
    ) -> Self {
        Self {
            database,
            name,
            parameters,
            columns,
            handle: OnceLock::new(),
        }
    }

    /// Calls a `:one` procedure.
    pub async fn one<R: Row>(&self, db: &Db, arguments: Vec<Value>) -> Result<R, DbError> {
        let read = |output| R::read(&mut values(output)?);
        db.call(self, Cardinality::One, arguments, read).await
    }

    /// Calls an `:opt` procedure.
    pub async fn opt<R: Row>(&self, db: &Db, arguments: Vec<Value>) -> Result<Option<R>, DbError> {
        let read = |output| match values(output)? {
            values if values.len() == 0 => Some(None),
            mut values => R::read(&mut values).map(Some),
        };
        db.call(self, Cardinality::Opt, arguments, read).await
    }

    /// Calls a `:many` procedure.
    pub async fn many<R: Row>(&self, db: &Db, arguments: Vec<Value>) -> Result<Vec<R>, DbError> {
        let read = |output| {
            let mut values = values(output)?;
            std::iter::from_fn(|| (values.len() > 0).then(|| R::read(&mut values))).collect()
        };
        db.call(self, Cardinality::Many, arguments, read).await
    }

    /// Calls a `:count` procedure.
    pub async fn count(&self, db: &Db, arguments: Vec<Value>) -> Result<u64, DbError> {
        let read = |output| match output {
            Output::Count(count) => Some(count),
            Output::Rows(_) => None,
        };
        db.call(self, Cardinality::Count, arguments, read).await
    }

    pub(super) fn handle(&self) -> Result<Handle, Cause> {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let next = || Handle(NEXT.fetch_add(1, Ordering::Relaxed));
        match *self.handle.get_or_init(next) {
            handle if (handle.0 as usize) < MAX_HANDLES => Ok(handle),
            _ => Err(Cause::TooManyProcedures),
        }
    }

    pub(super) fn signature(&self, cardinality: Cardinality) -> Signature {
        let field = |&(name, ty): &(&str, Type)| Field {
            name: name.to_owned(),
            ty,
        };
        Signature {
            name: self.name.to_owned(),
            cardinality,
            parameters: self.parameters.iter().map(field).collect(),
            columns: self.columns.iter().map(field).collect(),
        }
    }
}

/// What is left of a result, row after row.
pub type Values = std::vec::IntoIter<Value>;

fn values(output: Output) -> Option<Values> {
    match output {
        Output::Rows(values) => Some(values.into_iter()),
        Output::Count(_) => None,
    }
}

/// A struct with a field for each column.
pub trait Row: Sized {
    /// Takes one row, if the values fit it.
    fn read(values: &mut Values) -> Option<Self>;
}

/// The Rust type of a column.
pub trait Column: Sized {
    /// Nothing for a value of another type.
    fn from_value(value: Value) -> Option<Self>;
}

/// The Rust type of a parameter.
pub trait Argument {
    /// What is sent for it.
    fn into_value(self) -> Value;
}

macro_rules! conversions {
    ($($variant:ident: $argument:ty, $column:ty;)*) => {$(
        impl Argument for $argument {
            fn into_value(self) -> Value {
                Value::$variant(self.into())
            }
        }

        impl Column for $column {
            fn from_value(value: Value) -> Option<Self> {
                match value {
                    Value::$variant(inner) => Some(inner),
                    _ => None,
                }
            }
        }
    )*};
}

conversions! {
    I64: i64, i64;
    F64: f64, f64;
    Bool: bool, bool;
    Text: &str, String;
    Bytes: &[u8], Vec<u8>;
}

impl<T: Argument> Argument for Option<T> {
    fn into_value(self) -> Value {
        self.map_or(Value::Null, T::into_value)
    }
}

impl<T: Column> Column for Option<T> {
    fn from_value(value: Value) -> Option<Self> {
        match value {
            Value::Null => Some(None),
            value => T::from_value(value).map(Some),
        }
    }
}
