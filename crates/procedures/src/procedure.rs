//! A draft becomes a procedure, whose annotations agree with its statements and with each other.

use casemate_wire::database::{Cardinality, Shape, Signature};

use crate::annotation::Key;
use crate::dialect::Signs;
use crate::draft::Draft;
use crate::header::{Header, Known};
use crate::scope::Scope;
use crate::step::{self, Position};
use crate::{Error, Location, Procedure, declaration, merge};

/// `known` gains this procedure's records and row.
pub(crate) fn finish(draft: &Draft<'_>, known: &mut Known) -> Result<(Procedure, Signs), Error> {
    let (name, cardinality) = declaration::name(draft.name, &draft.at)?;
    let mut signs = Signs::default();
    let header = Header::read(&draft.header, known, &mut signs)?;
    check_result(cardinality, &header, &draft.at)?;
    let merge = match draft.header.single(Key::Merge)? {
        Some((value, at)) => Some((merge::key(value, &header, at)?, at)),
        None => None,
    };

    let mut scope = Scope {
        parameters: &header.parameters,
        key: merge.map(|(merge, _)| merge.parameter),
        variables: Vec::new(),
        claims: Vec::new(),
        used: Default::default(),
    };
    let is_said_to_write = draft.header.flag(Key::Writes)?.is_some();
    let mut steps = Vec::new();
    for statement in &draft.statements {
        let position = Position {
            result: (steps.len() + 1 == draft.statements.len()).then_some(cardinality),
            is_said_to_write,
        };
        steps.push(step::read(statement, &position, &mut scope, &mut signs)?);
    }
    refuse_unused(&scope, &signs, &draft.at)?;
    if let Some((merge, at)) = merge {
        let key = &header.parameters[merge.parameter].name;
        merge::check(merge.parameter, key, &steps, at)?;
    }

    let procedure = Procedure {
        is_identity_optional: is_identity_optional(draft, &scope)?,
        claims: scope.claims,
        signature: Signature {
            name,
            cardinality,
            writes: steps.iter().any(|step| step.writes),
            parameters: header.parameters,
            columns: header.columns,
        },
        row: header.row,
        records: header.records,
        merge: merge.map(|(merge, _)| merge),
        orders: header.orders,
        steps,
        location: draft.at.clone(),
    };
    Ok((procedure, signs))
}

fn check_result(cardinality: Cardinality, header: &Header, at: &Location) -> Result<(), Error> {
    let has_columns = !header.columns.is_empty();
    let (cause, help) = match cardinality {
        Cardinality::Count if has_columns || header.row.is_some() => (
            "returns no rows",
            "remove `-- returns:` and `-- row:`, or use `:one`, `:opt` or `:many`",
        ),
        Cardinality::One | Cardinality::Opt | Cardinality::Many if !has_columns => (
            "must declare its columns",
            "add a line like `-- returns: id i64, note text?`, or use `:count`",
        ),
        _ => return Ok(()),
    };
    Err(at.error(format!("a `{cardinality}` procedure {cause}"), help))
}

fn refuse_unused(scope: &Scope<'_>, signs: &Signs, at: &Location) -> Result<(), Error> {
    let mut parameters = scope.parameters.iter().enumerate();
    let Some((_, unused)) = parameters.find(|(place, _)| !scope.used.contains(place)) else {
        return Ok(());
    };
    let name = &unused.name;
    let help = match unused.shape {
        Shape::Choice(_) => "write `ORDER BY :order`, or remove the `-- order:` lines".to_owned(),
        _ => {
            // If there is a `?`, it was probably meant for this parameter.
            signs.refuse_placeholders()?;
            format!("write `:{name}` in a statement, or remove it from `-- params:`")
        }
    };
    Err(at.error(format!("parameter `{name}` is never used"), help))
}

fn is_identity_optional(draft: &Draft<'_>, scope: &Scope<'_>) -> Result<bool, Error> {
    match draft.header.flag(Key::Identity)? {
        Some(at) if scope.claims.is_empty() => Err(at.error(
            "this procedure has no use for an identity",
            "write `:current_user` in a statement, or remove `-- identity:`",
        )),
        flag => Ok(flag.is_some()),
    }
}
