//! A procedure's SQL and arguments, as SQLite takes them.
//!
//! Every parameter is a plain `?`. sqlx looks up each numbered one by name, in a list, which would
//! be quadratic in the keys of a merged statement.

use std::sync::Arc;

use casemate_procedures::Procedure;
use casemate_wire::database::Value;
use sqlx::sqlite::SqliteArguments;
use sqlx::{AssertSqlSafe, SqlSafeStr, SqlStr, Sqlite};

use crate::catalog::Entry;

/// The most keys in one statement. Past it, sharing saves little more, and the first caller waits.
pub(crate) const MAX_KEYS: usize = 256;

/// Lists of keys are padded to a power of two, so that each connection prepares only this many.
pub(super) const LIST_SIZES: usize = MAX_KEYS.ilog2() as usize + 1;

pub(super) type Query = sqlx::query::Query<'static, Sqlite, SqliteArguments>;

/// A procedure's SQL for one key and, if it merges, for two, four, eight and so on.
pub(crate) struct Texts(Vec<SqlStr>);

impl Texts {
    pub(crate) fn new(procedure: &Procedure) -> Self {
        let sizes = procedure.merge.map_or(1, |_| LIST_SIZES);
        Self((0..sizes).map(|size| text(procedure, 1 << size)).collect())
    }

    /// The same statements with exactly the declared columns, if a `*` might choose them.
    ///
    /// A migration by the next proxy can widen `*` while this one still serves, and sqlx panics on
    /// a row that is wider than its statement was when it was prepared.
    pub(crate) fn pinned(&self, procedure: &Procedure) -> Option<Self> {
        let columns = procedure.signature.columns.iter();
        let names: Vec<_> = columns.map(|column| format!("[{}]", column.name)).collect();
        let names = (!names.is_empty()).then(|| names.join(", "))?;
        let pin = |text: &SqlStr| {
            let sql = text.as_str().trim_end_matches([';', ' ', '\t', '\n']);
            let pinned = if procedure.statement.writes {
                let start = sql.strip_suffix('*')?.trim_end();
                let is_all = start.to_ascii_lowercase().ends_with("returning");
                is_all.then(|| format!("{start} {names}"))
            } else {
                // SQLite keeps a subquery's order when the outer query only picks columns.
                let has_star = sql.replace("(*)", "").contains('*');
                has_star.then(|| format!("SELECT {names} FROM ({sql})"))
            };
            Some(AssertSqlSafe(Arc::<str>::from(pinned?)).into_sql_str())
        };
        self.0.iter().map(pin).collect::<Option<_>>().map(Self)
    }

    pub(super) fn for_one_call(&self) -> SqlStr {
        self.0[0].clone()
    }
}

pub(super) fn for_call(entry: &Entry, arguments: &[Value]) -> Query {
    let uses = entry.procedure.statement.uses.iter();
    let query = sqlx::query(entry.texts.for_one_call());
    uses.map(|&place| &arguments[place]).fold(query, bind)
}

pub(super) fn for_keys(entry: &Entry, arguments: &[Value], keys: &[&Value]) -> Query {
    let size = keys.len().next_power_of_two();
    let mut query = sqlx::query(entry.texts.0[size.ilog2() as usize].clone());
    for &place in &entry.procedure.statement.uses {
        query = if is_key(&entry.procedure, place) {
            // No row is IN (NULL).
            let padded = keys.iter().copied().chain(std::iter::repeat(&Value::Null));
            padded.take(size).fold(query, bind)
        } else {
            bind(query, &arguments[place])
        };
    }
    query
}

/// SQLite takes `IN ()` for false, and reads no table.
pub(super) fn for_no_keys(procedure: &Procedure) -> Query {
    let uses = procedure.statement.uses.iter();
    let others = uses.filter(|&&place| !is_key(procedure, place));
    // Zero will do wherever a value must be, even in a LIMIT.
    others.fold(sqlx::query(text(procedure, 0)), |query, _| query.bind(0))
}

fn text(procedure: &Procedure, keys: usize) -> SqlStr {
    let count = |place| if is_key(procedure, place) { keys } else { 1 };
    let marks = |place| vec!["?"; count(place)].join(",");
    // The text is the site owner's, from the launcher. No service has a part in it.
    AssertSqlSafe(Arc::<str>::from(procedure.statement.render(marks))).into_sql_str()
}

fn is_key(procedure: &Procedure, place: usize) -> bool {
    procedure.merge.is_some_and(|key| key.parameter == place)
}

fn bind(query: Query, value: &Value) -> Query {
    match value {
        Value::Null => query.bind(None::<i64>),
        Value::I64(number) => query.bind(number),
        Value::F64(number) => query.bind(number),
        Value::Bool(truth) => query.bind(truth),
        Value::Text(text) => query.bind(text.as_str()),
        Value::Bytes(bytes) => query.bind(bytes.as_slice()),
    }
}
