//! The key of a look-up whose calls may run as one statement.

use casemate_wire::database::{Kind, Shape};

use crate::header::Header;
use crate::{Error, Gives, Location, Merge, Part, Source, Step, declaration};

/// Text is left out because a collation can match a key to a value that differs from it.
const KEYS: [Kind; 4] = [Kind::I32, Kind::I64, Kind::Uuid, Kind::Bytes];

/// `id = x`: a parameter and a column.
pub(crate) fn key(value: &str, header: &Header, at: &Location) -> Result<Merge, Error> {
    let malformed = |cause| at.error(cause, "write `-- merge: PARAMETER = COLUMN`");
    let (key_name, column_name) = declaration::sides(value)
        .ok_or_else(|| malformed(format!("`{value}` is not a parameter and a column")))?;
    let missing = |name, list| malformed(format!("`{name}` is not in `-- {list}:`"));
    let parameter = header.parameters.iter().position(|p| p.name == key_name);
    let parameter = parameter.ok_or_else(|| missing(key_name, "params"))?;
    let column = header.columns.iter().position(|c| c.name == column_name);
    let column = column.ok_or_else(|| missing(column_name, "returns"))?;
    let need = match header.parameters[parameter].shape {
        Shape::One(key) if !key.nullable && KEYS.contains(&key.kind) => {
            if header.columns[column].ty.kind == key.kind {
                return Ok(Merge { parameter, column });
            }
            format!("`{column_name}` to be `{key}`, like its key")
        }
        _ => format!("a key of `i32`, `i64`, `uuid` or `bytes`, which `{key_name}` is not"),
    };
    Err(unmet(&need, at))
}

/// The shape of the SELECT needs a grammar, so the proxy checks that.
pub(crate) fn check(key: usize, name: &str, steps: &[Step], at: &Location) -> Result<(), Error> {
    let [step] = steps else {
        return Err(unmet("a procedure of one statement", at));
    };
    let uses = step.parts.iter().filter(|part| match part {
        Part::In { parameter, .. } | Part::Value(Source::Parameter(parameter)) => *parameter == key,
        _ => false,
    });
    let uses: Vec<_> = uses.collect();
    let need = if step.writes || step.locks {
        "a SELECT that neither writes nor locks".to_owned()
    } else if step.each.is_some() || step.gives != (Gives::Result { expects_one: false }) {
        "a statement without `-- each:` or `-- expect:`".to_owned()
    } else if !matches!(uses[..], [Part::In { is_negated, .. }] if !is_negated) {
        format!("`:{name}` to be used only once, as `column IN (:{name})`")
    } else {
        return Ok(());
    };
    Err(unmet(&need, at))
}

fn unmet(need: &str, at: &Location) -> Error {
    let cause = format!("`merge` needs {need}");
    at.error(cause, "change that, or remove `-- merge:`")
}
