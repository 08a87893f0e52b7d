//! Rows become values of their declared types, within limits.

use casemate_wire::database::{Cardinality, Failure, Kind, Type, Value};
use futures_util::{Stream, TryStreamExt};
use sqlx::sqlite::{SqliteRow, SqliteValueRef};
use sqlx::{Decode, Row, Sqlite, TypeInfo, ValueRef};

use super::Fault;
use crate::catalog::Entry;

/// The most rows in one result: far more than a page shows, so that only a dump meets it.
const MAX_ROWS: usize = 100_000;

/// The most memory in one result. It holds the largest value that a call can store, and fits a frame.
pub(crate) const MAX_RESULT_BYTES: usize = 8 * 1024 * 1024;

/// Row after row, each with the declared columns.
pub(super) async fn collect(
    mut rows: impl Stream<Item = sqlx::Result<SqliteRow>> + Unpin,
    entry: &Entry,
    cardinality: Cardinality,
) -> Result<Vec<Value>, Fault> {
    let (mut values, mut count, mut bytes) = (Vec::new(), 0, 0);
    while let Some(row) = rows.try_next().await? {
        count += 1;
        if count > 1 && cardinality != Cardinality::Many {
            return Err(Failure::ManyRows.into());
        }
        for (column, &place) in entry.procedure.signature.columns.iter().zip(&entry.columns) {
            let value = convert(row.try_get_raw(place)?, column.ty).map_err(|found| {
                let (name, ty) = (&column.name, column.ty);
                Fault {
                    failure: Failure::BadValue,
                    detail: Some(format!(
                        "column `{name}` is `{ty}`, and this {found} is not"
                    )),
                }
            })?;
            bytes += value.size();
            values.push(value);
        }
        if count > MAX_ROWS || bytes > MAX_RESULT_BYTES {
            return Err(Failure::TooLarge.into());
        }
        // Rows that keep coming must not keep the event loop from the other services.
        tokio::task::coop::consume_budget().await;
    }
    if count == 0 && cardinality == Cardinality::One {
        return Err(Failure::NoRow.into());
    }
    Ok(values)
}

/// SQLite would convert anything to anything, so this goes by how the value is stored. The error
/// names that.
fn convert(raw: SqliteValueRef<'_>, ty: Type) -> Result<Value, String> {
    if raw.is_null() {
        return ty
            .nullable
            .then_some(Value::Null)
            .ok_or_else(|| "NULL".to_owned());
    }
    let stored = raw.type_info().into_owned();
    let value = match (stored.name(), ty.kind) {
        ("INTEGER", Kind::I64) => decode(raw).map(Value::I64),
        ("INTEGER", Kind::Bool) => match decode::<i64>(raw) {
            Some(number @ (0 | 1)) => Some(Value::Bool(number == 1)),
            _ => None,
        },
        // A NUMERIC column, or `coalesce(sum(price), 0)`, gives whole numbers as integers.
        ("INTEGER", Kind::F64) => decode::<i64>(raw)
            .filter(|&number| number as f64 as i128 == i128::from(number))
            .map(|number| Value::F64(number as f64)),
        ("REAL", Kind::F64) => decode(raw).map(Value::F64),
        ("TEXT", Kind::Text) => decode(raw).map(Value::Text),
        ("BLOB", Kind::Bytes) => decode(raw).map(Value::Bytes),
        _ => None,
    };
    value.ok_or_else(|| stored.name().to_owned())
}

fn decode<'r, T: Decode<'r, Sqlite>>(raw: SqliteValueRef<'r>) -> Option<T> {
    T::decode(raw).ok()
}
