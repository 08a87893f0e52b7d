//! One statement with its annotations.

use casemate_wire::database::{Cardinality, Field, Shape};

use crate::annotation::Key;
use crate::dialect::Signs;
use crate::draft::Statement;
use crate::lexer::Token;
use crate::scope::Scope;
use crate::statement::{self, Effect};
use crate::{Error, Gives, Location, Step, declaration, outline};

/// What the rest of its procedure asks of a statement.
pub(crate) struct Position {
    /// For the last statement, what the procedure returns.
    pub(crate) result: Option<Cardinality>,
    /// `-- writes: true`, which does not say which statement does.
    pub(crate) is_said_to_write: bool,
}

pub(crate) fn read(
    statement: &Statement<'_>,
    position: &Position,
    scope: &mut Scope<'_>,
    signs: &mut Signs,
) -> Result<Step, Error> {
    let Statement { tokens, at, .. } = statement;
    let words: Vec<_> = tokens.iter().copied().filter(Token::is_sql).collect();
    signs.note(&words, at);
    let mut effect = statement::effect(&words, at)?;
    // A SELECT with `expect` counts the rows that it finds, and a write those that it changes.
    let only_finds =
        position.result.is_none() && statement.annotations.flag(Key::Expect)?.is_some();
    effect.writes |= position.is_said_to_write && !only_finds;
    let each = statement.annotations.single(Key::Each)?;
    let each = each.map(|(name, at)| list(name, position, scope, at));
    let each = each.transpose()?;
    let parts = scope.parts(tokens, &words, each, at)?;
    let depths = statement::depths(&words, at)?;
    Ok(Step {
        outline: outline::read(&words, &depths, effect.verb, &scope.claims),
        parts,
        each,
        gives: gives(statement, position, &effect, scope)?,
        writes: effect.writes,
        locks: effect.locks && !effect.writes,
        location: at.clone(),
    })
}

/// The place of the parameter that `-- each:` names.
fn list(
    name: &str,
    position: &Position,
    scope: &mut Scope<'_>,
    at: &Location,
) -> Result<usize, Error> {
    let place = scope.parameters.iter().position(|parameter| {
        parameter.name == name && matches!(parameter.shape, Shape::List(_) | Shape::Records(_))
    });
    let place = place.ok_or_else(|| {
        at.error(
            format!("`{name}` is not a list in `-- params:`"),
            "name one list, like `-- each: tags` for `-- params: tags text[]`",
        )
    })?;
    if let Some(result @ (Cardinality::One | Cardinality::Opt)) = position.result {
        return Err(at.error(
            format!("the last statement of a `{result}` procedure cannot run for each item"),
            "use `:many` or `:count`, or end with another statement",
        ));
    }
    scope.used.insert(place);
    Ok(place)
}

fn gives(
    statement: &Statement<'_>,
    position: &Position,
    effect: &Effect,
    scope: &mut Scope<'_>,
) -> Result<Gives, Error> {
    let annotations = &statement.annotations;
    let expects_one = annotations.flag(Key::Expect)?.is_some();
    let refuse = |cause, help| Err(statement.at.error(cause, help));
    match (annotations.all(Key::Let).next(), position.result) {
        (Some((_, at)), Some(_)) => Err(at.error(
            "no later statement could use this `-- let:`",
            "declare the last statement's columns with `-- returns:`",
        )),
        (Some((_, at)), None) if annotations.single(Key::Each)?.is_some() => Err(at.error(
            "`-- let:` needs one row, and this statement runs for each item",
            "remove `-- let:` or `-- each:`",
        )),
        (Some(_), None) => variables(statement, scope).map(Gives::Variables),
        (None, Some(Cardinality::Count)) if !effect.counts => refuse(
            "a `:count` procedure gives the number of rows that its last statement changes, \
             and a SELECT changes none",
            "end with a write, or use `:one` with a column, as in `SELECT count(*) AS total`",
        ),
        (None, Some(_)) => Ok(Gives::Result { expects_one }),
        (None, None) if expects_one => Ok(Gives::OneRow),
        (None, None) if effect.writes || effect.locks => Ok(Gives::Nothing),
        (None, None) => refuse(
            "nothing uses the rows of this statement, since another follows it",
            "give the next statement a `-- name:` line, \
             or put `-- let:` or `-- expect: one` above this one",
        ),
    }
}

/// Adds them to the scope too.
fn variables(statement: &Statement<'_>, scope: &mut Scope<'_>) -> Result<Vec<Field>, Error> {
    let earlier = scope.variables.len();
    for (value, at) in statement.annotations.all(Key::Let) {
        let before = scope.variables.len();
        declaration::fields(value, &mut scope.variables, at)?;
        if scope.variables.len() == before {
            return Err(at.error("this `-- let:` is empty", "write it like `-- let: id i64`"));
        }
        for Field { name, .. } in &scope.variables[before..] {
            declaration::refuse_reserved(name, at)?;
            if scope.parameters.iter().any(|p| p.name == *name) {
                let cause = format!("`{name}` is already a parameter");
                return Err(at.error(cause, "rename the variable, and its column with `AS`"));
            }
        }
    }
    Ok(scope.variables[earlier..].to_vec())
}
