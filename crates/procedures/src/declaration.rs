//! The names and types in an annotation's value.

use casemate_wire::database::{Cardinality, Field, Kind, MAX_FIELDS, MAX_NAME, Type, is_name};

use crate::{Error, Location};

const CARDINALITIES: [Cardinality; 4] = [
    Cardinality::One,
    Cardinality::Opt,
    Cardinality::Many,
    Cardinality::Count,
];

/// What follows a name.
pub(crate) enum Declared<'a> {
    One(Type),
    List(Type),
    Records(&'a str),
}

/// `hash_of :opt`
pub(crate) fn name(value: &str, at: &Location) -> Result<(String, Cardinality), Error> {
    let (name, result) = value.split_at(value.find(':').unwrap_or(value.len()));
    let cardinality = CARDINALITIES.into_iter().find(|c| c.to_string() == result);
    let cardinality = cardinality.ok_or_else(|| {
        at.error(
            format!("`{value}` does not say what the procedure returns"),
            "end the line with `:one`, `:opt`, `:many` or `:count`",
        )
    })?;
    Ok((checked_name(name.trim(), at)?, cardinality))
}

/// `id i64, tags text[], lines Line[]`
pub(crate) fn typed_names<'a>(
    value: &'a str,
    at: &Location,
) -> Result<Vec<(String, Declared<'a>)>, Error> {
    let typed_name = |item: &'a str| match item.split_whitespace().collect::<Vec<_>>()[..] {
        [name, ty] => Ok((checked_name(name, at)?, declared(ty, at)?)),
        _ => {
            let cause = format!("`{}` is not a name and a type", item.trim());
            Err(at.error(cause, "write them like `id i64, note text?`"))
        }
    };
    value.split_terminator(',').map(typed_name).collect()
}

pub(crate) fn are_typed_names(value: &str, at: &Location) -> bool {
    typed_names(value, at).is_ok_and(|names| !names.is_empty())
}

/// `id i64, note text?`, added to those of earlier lines.
pub(crate) fn fields(value: &str, fields: &mut Vec<Field>, at: &Location) -> Result<(), Error> {
    for (name, declared) in typed_names(value, at)? {
        let Declared::One(ty) = declared else {
            let cause = format!("`{name}` is a list, which only a parameter can be");
            return Err(at.error(cause, "give it one value, which may be `json`"));
        };
        make_room(&name, fields.iter().map(|field| &field.name), at)?;
        fields.push(Field { name, ty });
    }
    Ok(())
}

/// Checks that a name can join a list.
pub(crate) fn make_room<'a>(
    name: &str,
    mut listed: impl ExactSizeIterator<Item = &'a String>,
    at: &Location,
) -> Result<(), Error> {
    if listed.len() == MAX_FIELDS {
        let cause = format!("the list is longer than {MAX_FIELDS}");
        return Err(at.error(cause, "split the procedure"));
    }
    match listed.any(|other| other == name) {
        true => Err(at.error(format!("`{name}` is listed twice"), "rename or remove one")),
        false => Ok(()),
    }
}

/// `User`
pub(crate) fn type_name<'a>(value: &'a str, at: &Location) -> Result<&'a str, Error> {
    let is_type = value.starts_with(|c: char| c.is_ascii_uppercase())
        && value.chars().all(|c| c.is_ascii_alphanumeric())
        && value != "Self";
    is_type.then_some(value).ok_or_else(|| {
        let cause = format!("`{value}` cannot name a Rust type");
        at.error(cause, "write it like `OrderLine`")
    })
}

/// `left = right`, with something on each side.
pub(crate) fn sides(value: &str) -> Option<(&str, &str)> {
    let (left, right) = value.split_once('=')?;
    Some((left.trim(), right.trim())).filter(|(left, right)| !left.is_empty() && !right.is_empty())
}

pub(crate) fn checked_name(name: &str, at: &Location) -> Result<String, Error> {
    is_name(name).then(|| name.to_owned()).ok_or_else(|| {
        at.error(
            format!("`{name}` cannot be a name"),
            format!("use up to {MAX_NAME} lowercase letters, digits and `_`, with a letter first"),
        )
    })
}

/// So that nothing but the identity token can fill `:current_user`.
pub(crate) fn refuse_reserved(name: &str, at: &Location) -> Result<(), Error> {
    match name.starts_with("current_") {
        true => Err(at.error(
            format!("`{name}` begins with `current_`, which is reserved for the identity's claims"),
            format!("rename it, or use `:{name}` without declaring it"),
        )),
        false => Ok(()),
    }
}

fn declared<'a>(text: &'a str, at: &Location) -> Result<Declared<'a>, Error> {
    let item = text.strip_suffix("[]");
    let plain = item.unwrap_or(text);
    let nullable = plain.ends_with('?');
    let mut types = Kind::ALL.into_iter().map(|kind| Type { kind, nullable });
    let is_record = |name| type_name(name, at).is_ok();
    let help = match (types.find(|ty| ty.to_string() == plain), item) {
        (Some(ty), None) => return Ok(Declared::One(ty)),
        (Some(ty), Some(_)) => return Ok(Declared::List(ty)),
        (None, Some(name)) if is_record(name) => return Ok(Declared::Records(name)),
        _ if text.ends_with("[]?") => {
            "a list is never NULL, but can be empty: remove the `?`".into()
        }
        _ => format!(
            "use {}; add `?` if it can be NULL, or `[]` for a list of these or of a record",
            Kind::ALL.map(|kind| format!("`{kind}`")).join(", ")
        ),
    };
    Err(at.error(format!("`{text}` is not a type"), help))
}
