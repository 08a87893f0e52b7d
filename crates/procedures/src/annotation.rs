//! One `-- key: value` line.

use casemate_wire::database::{Cardinality, Field, Kind, MAX_FIELDS, MAX_NAME, Type, is_name};

use crate::{Error, Location};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Key {
    Name,
    Params,
    Returns,
    Row,
    Merge,
}

const KEYS: [(Key, &str); 5] = [
    (Key::Name, "name"),
    (Key::Params, "params"),
    (Key::Returns, "returns"),
    (Key::Row, "row"),
    (Key::Merge, "merge"),
];

const CARDINALITIES: [Cardinality; 4] = [
    Cardinality::One,
    Cardinality::Opt,
    Cardinality::Many,
    Cardinality::Count,
];

const KINDS: [Kind; 5] = [Kind::I64, Kind::F64, Kind::Bool, Kind::Text, Kind::Bytes];

/// The annotation in a comment line, or nothing for prose. What was plainly meant as one is an
/// error, more readily `in_header`, which is between a procedure's name and its statement.
pub(crate) fn recognise<'a>(
    comment: &'a str,
    in_header: bool,
    at: &Location,
) -> Result<Option<(Key, &'a str)>, Error> {
    let text = comment.trim_start_matches('-').trim();
    let word_end = text.find(|c: char| !c.is_ascii_alphabetic());
    let (word, rest) = text.split_at(word_end.unwrap_or(text.len()));
    let (has_colon, value) = match rest.trim_start().strip_prefix(':') {
        Some(value) if !value.starts_with("//") => (true, value.trim()),
        _ => (false, rest.trim()),
    };
    let lowercase = word.to_ascii_lowercase();
    let distance = |spelling| strsim::damerau_levenshtein(&lowercase, spelling);
    let nearest = KEYS.into_iter().min_by_key(|key| distance(key.1));
    let (key, spelling) = nearest.expect("there are keys");
    if word == spelling && has_colon {
        return Ok(Some((key, value)));
    }

    let value_fits = match key {
        Key::Name => name(value, at).is_ok(),
        Key::Params | Key::Returns => fields(value, &mut Vec::new(), at).is_ok(),
        Key::Row => row(value, at).is_ok(),
        Key::Merge => merge(value, at).is_ok(),
    };
    if distance(spelling) <= 1 && value_fits && (in_header || key == Key::Name) {
        let help = format!("write `-- {spelling}: {value}`");
        return Err(at.error("this annotation is misspelt", help));
    }
    if in_header && has_colon && !word.is_empty() && word == lowercase {
        return Err(at.error(
            format!("`{word}` is not an annotation"),
            "use `params`, `returns`, `row` or `merge`; begin a comment with a capital letter",
        ));
    }
    Ok(None)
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

/// `id i64, note text?`, added to those of earlier lines.
pub(crate) fn fields(value: &str, fields: &mut Vec<Field>, at: &Location) -> Result<(), Error> {
    for item in value.split_terminator(',') {
        let [name, ty] = item.split_whitespace().collect::<Vec<_>>()[..] else {
            let cause = format!("`{}` is not a name and a type", item.trim());
            return Err(at.error(cause, "write them like `id i64, note text?`"));
        };
        let (name, ty) = (checked_name(name, at)?, type_named(ty, at)?);
        if fields.iter().any(|field| field.name == name) {
            return Err(at.error(format!("`{name}` is listed twice"), "rename or remove one"));
        }
        if fields.len() == MAX_FIELDS {
            let cause = format!("the list is longer than {MAX_FIELDS}");
            return Err(at.error(cause, "split the procedure"));
        }
        fields.push(Field { name, ty });
    }
    Ok(())
}

/// `User`
pub(crate) fn row(value: &str, at: &Location) -> Result<String, Error> {
    let is_type = value.starts_with(|c: char| c.is_ascii_uppercase())
        && value.chars().all(|c| c.is_ascii_alphanumeric())
        && value != "Self";
    is_type.then(|| value.to_owned()).ok_or_else(|| {
        let cause = format!("`{value}` cannot name a Rust type");
        at.error(cause, "write it like `-- row: OrderLine`")
    })
}

/// `id = x`: a parameter and a column.
pub(crate) fn merge<'a>(value: &'a str, at: &Location) -> Result<(&'a str, &'a str), Error> {
    match value.split_once('=').map(|(a, b)| (a.trim(), b.trim())) {
        Some((parameter, column)) if is_name(parameter) && is_name(column) => {
            Ok((parameter, column))
        }
        _ => Err(at.error(
            format!("`{value}` is not a parameter and a column"),
            "write `-- merge: PARAMETER = COLUMN`",
        )),
    }
}

fn checked_name(name: &str, at: &Location) -> Result<String, Error> {
    is_name(name).then(|| name.to_owned()).ok_or_else(|| {
        at.error(
            format!("`{name}` cannot be a name"),
            format!("use up to {MAX_NAME} lowercase letters, digits and `_`, with a letter first"),
        )
    })
}

fn type_named(name: &str, at: &Location) -> Result<Type, Error> {
    let nullable = name.ends_with('?');
    let mut types = KINDS.into_iter().map(|kind| Type { kind, nullable });
    types.find(|ty| ty.to_string() == name).ok_or_else(|| {
        at.error(
            format!("`{name}` is not a type"),
            "use `i64`, `f64`, `bool`, `text` or `bytes`, and add `?` if it can be NULL",
        )
    })
}
