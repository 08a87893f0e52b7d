//! Gives a statement exactly its declared columns, if a `*` would choose them.
//!
//! A migration by the next proxy can widen `*` while this one still serves, and sqlx panics on a
//! row that is wider than its statement was when it was prepared.

use std::collections::HashMap;
use std::sync::Arc;

use casemate_wire::database::Field;
use sqlx::{AssertSqlSafe, Column, Executor, SqlSafeStr, SqlStr, SqliteConnection, Statement as _};

use super::open::PREPARED;
use crate::Statement;
use crate::wildcard::wildcards;

/// By each statement's address, which holding it keeps from being used again. Its SQL can be long,
/// and sqlx hashes that already.
#[derive(Default)]
pub(super) struct Pins(HashMap<usize, (Arc<Statement>, SqlStr)>);

impl Pins {
    pub(super) async fn text(
        &mut self,
        sqlite: &mut SqliteConnection,
        statement: &Arc<Statement>,
    ) -> sqlx::Result<SqlStr> {
        if !statement.sql.contains('*') {
            return Ok(trusted(statement.sql.clone()));
        }
        let address = Arc::as_ptr(statement).addr();
        if let Some((_, text)) = self.0.get(&address) {
            return Ok(text.clone());
        }
        let text = pinned(sqlite, statement).await?;
        if self.0.len() >= PREPARED {
            self.0.clear();
        }
        self.0.insert(address, (statement.clone(), text.clone()));
        Ok(text)
    }
}

pub(super) async fn pinned(
    sqlite: &mut SqliteConnection,
    statement: &Statement,
) -> sqlx::Result<SqlStr> {
    let (sql, stars) = (&*statement.sql, wildcards(&statement.sql));
    let returned: Vec<_> = stars.iter().filter(|star| star.is_returned).collect();
    if let Some(first) = returned.first() {
        // RETURNING cannot be in a subquery. The first `*` gives all that is wanted of any.
        let mut rest = sql[first.offset + 1..].to_owned();
        for star in returned[1..].iter().rev() {
            let at = star.offset - first.offset - 1;
            rest.replace_range(at..=at, "NULL");
        }
        let with = |names: &str| trusted(format!("{}{names}{rest}", &sql[..first.offset]));
        let others = sqlite.prepare(with("NULL")).await?;
        let is_other = |column: &Field| {
            let mut names = others.columns().iter().map(Column::name);
            names.any(|name| name.eq_ignore_ascii_case(&column.name))
        };
        let chosen = statement.columns.iter().filter(|column| !is_other(column));
        return Ok(with(&list(chosen)));
    }
    if !stars.is_empty() {
        // SQLite keeps a subquery's order when the outer query only picks columns.
        let names = list(statement.columns.iter());
        let picked = trusted(format!("SELECT {names} FROM ({sql})"));
        // What cannot be a subquery is an `INSERT ... SELECT *`, whose `*` is not its result.
        if !statement.writes || sqlite.prepare(picked.clone()).await.is_ok() {
            return Ok(picked);
        }
    }
    Ok(trusted(statement.sql.clone()))
}

/// The text is the site owner's, from the launcher. No service has a part in it.
pub(super) fn trusted(sql: impl Into<Arc<str>>) -> SqlStr {
    AssertSqlSafe(sql.into()).into_sql_str()
}

fn list<'a>(columns: impl Iterator<Item = &'a Field>) -> String {
    let names: Vec<_> = columns.map(|column| format!("[{}]", column.name)).collect();
    match names.is_empty() {
        true => "NULL".to_owned(),
        false => names.join(", "),
    }
}
