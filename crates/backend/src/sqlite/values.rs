//! Arguments as SQLite takes them, and rows as their declared types.

use casemate_wire::database::{Failure, Kind, Value};
use futures_util::{Stream, TryStreamExt};
use sqlx::sqlite::{SqliteArguments, SqliteQueryResult, SqliteRow, SqliteValueRef};
use sqlx::{Arguments, Column, Decode, Either, Row, Sqlite, TypeInfo, ValueRef};

use super::fault::fault;
use crate::convert::{from_float, from_integer, from_text, to_text};
use crate::rows::{Collector, places};
use crate::{Argument, Fault, Query, Rows, is_well_formed};

pub(super) fn arguments(query: &Query<'_>) -> Result<SqliteArguments, Fault> {
    // sqlx would bind NULL for any that is missing.
    if query.arguments.len() != query.statement.slots.len() {
        return Err(Fault::new(
            Failure::Failed,
            "its arguments do not match its slots",
        ));
    }
    let mut bound = SqliteArguments::default();
    bound.reserve(query.arguments.len(), 0);
    for argument in &query.arguments {
        let Argument::One(value) = argument else {
            return Err(Fault::new(Failure::Failed, "SQLite has no arrays"));
        };
        let added = match value {
            Value::Null => bound.add(None::<i64>),
            Value::I64(number) => bound.add(number),
            Value::F64(number) => bound.add(number),
            Value::Bool(truth) => bound.add(truth),
            Value::Bytes(bytes) => bound.add(bytes.as_slice()),
            other => {
                // SQLite would store any text, and every later read of it would fail.
                let text = to_text(other).filter(|_| is_well_formed(other));
                bound.add(text.ok_or(Failure::BadArgument)?.into_owned())
            }
        };
        added.map_err(|error| Fault::new(Failure::BadArgument, error))?;
    }
    Ok(bound)
}

pub(super) async fn collect(
    mut results: impl Stream<Item = sqlx::Result<Either<SqliteQueryResult, SqliteRow>>> + Unpin,
    query: &Query<'_>,
) -> Result<Rows, Fault> {
    let columns = &query.statement.columns;
    let only_counts = query.statement.writes && columns.is_empty();
    let (mut collector, mut found) = (Collector::new(query.limits), Vec::new());
    let (mut returned, mut changed) = (0, None);
    while let Some(result) = results.try_next().await.map_err(fault)? {
        match result {
            Either::Left(done) => changed = Some(done.rows_affected()),
            Either::Right(_) if only_counts => returned += 1,
            Either::Right(row) => {
                collector.row()?;
                if found.len() < columns.len() {
                    let names: Vec<_> = row.columns().iter().map(Column::name).collect();
                    found = places(columns, &names)?;
                }
                for (column, &place) in columns.iter().zip(&found) {
                    let raw = row.try_get_raw(place).map_err(fault)?;
                    let stored = raw.type_info().into_owned();
                    let value = convert(raw, stored.name(), column.ty.kind);
                    collector.push(column, value, stored.name())?;
                }
            }
        }
        // Rows that keep coming must not keep the event loop from the other services.
        tokio::task::coop::consume_budget().await;
    }
    // If sqlx's thread panics, as it does when it cannot copy a value, its rows only stop coming.
    let changed = changed.ok_or_else(|| fault(sqlx::Error::WorkerCrashed))?;
    let mut rows = collector.finish();
    if only_counts {
        rows.count = changed.max(returned);
    }
    Ok(rows)
}

/// SQLite would convert anything to anything, so this goes by how the value is stored.
///
/// A column of numeric affinity, or `coalesce(sum(price), 0)`, turns text into a number where it
/// can, and a whole number into an integer.
fn convert(raw: SqliteValueRef<'_>, stored: &str, kind: Kind) -> Option<Value> {
    if raw.is_null() {
        return Some(Value::Null);
    }
    match (stored, kind) {
        ("INTEGER", Kind::Json) => from_text(&decode::<i64>(raw)?.to_string(), kind),
        ("INTEGER", _) => from_integer(decode::<i64>(raw)?.into(), kind),
        ("REAL", Kind::Json) => from_text(&format!("{:?}", decode::<f64>(raw)?), kind),
        ("REAL", _) => from_float(decode(raw)?, kind),
        ("TEXT", _) => from_text(decode(raw)?, kind),
        ("BLOB", Kind::Bytes) => decode(raw).map(Value::Bytes),
        ("BLOB", Kind::Uuid) => decode::<&[u8]>(raw)?.try_into().ok().map(Value::Uuid),
        _ => None,
    }
}

fn decode<'r, T: Decode<'r, Sqlite>>(raw: SqliteValueRef<'r>) -> Option<T> {
    T::decode(raw).ok()
}
