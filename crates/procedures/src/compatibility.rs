//! Whether a service still works with a procedure that has changed since the service was built.

use std::collections::HashMap;

use casemate_wire::database::{Field, Kind, Parameter, Shape, Signature, Type};

/// Matches the two by name. `service` is not trusted. The error says what differs, and is safe to
/// log.
pub fn check_compatible(service: &Signature, procedure: &Signature) -> Result<(), String> {
    if !service.is_well_named() {
        return Err("the service's signature has a malformed name".to_owned());
    }
    let (was, is) = (service.cardinality, procedure.cardinality);
    if was != is {
        return Err(format!("it is `{is}`, and the service expects `{was}`"));
    }
    // The service would take a lost reply to mean that nothing had changed.
    if procedure.writes && !service.writes {
        return Err("it writes, and the service expects it only to read".to_owned());
    }
    let parameters = [&service.parameters[..], &procedure.parameters];
    let matched = pair("parameter", parameters, |parameter| &parameter.name)?;
    for (sent, taken) in matched.pairs {
        check_parameter(sent, taken)?;
    }
    if let Some(new) = matched.new.iter().find(|new| !has_default(&new.shape)) {
        return Err(lacking("parameter", &new.name));
    }
    let columns = [&service.columns[..], &procedure.columns];
    for (expected, given) in pair("column", columns, |column| &column.name)?.pairs {
        if !fits(given.ty, expected.ty) {
            return Err(differing("column", &given.name, given.ty, expected.ty));
        }
    }
    Ok(())
}

/// NULL, or the first sort order.
fn has_default(shape: &Shape) -> bool {
    matches!(
        shape,
        Shape::One(Type { nullable: true, .. }) | Shape::Choice(_)
    )
}

fn check_parameter(sent: &Parameter, taken: &Parameter) -> Result<(), String> {
    let name = &taken.name;
    let within = |error| format!("in parameter `{name}`, {error}");
    match (&sent.shape, &taken.shape) {
        (Shape::One(from), Shape::One(into)) | (Shape::List(from), Shape::List(into))
            if fits(*from, *into) =>
        {
            Ok(())
        }
        (Shape::Records(sent), Shape::Records(taken)) if !sent.is_empty() => {
            check_record(sent, taken).map_err(within)
        }
        (Shape::Choice(sent), Shape::Choice(taken)) if !sent.is_empty() => {
            pair("sort order", [&sent[..], taken], |name| name).map(drop)
        }
        (was, is) => Err(differing("parameter", name, spelt(is), spelt(was))),
    }
}

fn check_record(sent: &[Field], taken: &[Field]) -> Result<(), String> {
    let matched = pair("field", [sent, taken], |field| &field.name)?;
    if let Some((was, is)) = matched.pairs.iter().find(|(was, is)| !fits(was.ty, is.ty)) {
        return Err(differing("field", &is.name, is.ty, was.ty));
    }
    let needed = matched.new.iter().find(|new| !new.ty.nullable);
    needed.map_or(Ok(()), |new| Err(lacking("field", &new.name)))
}

/// Whether every value of the one type is also one of the other.
fn fits(from: Type, into: Type) -> bool {
    let is_widened = (from.kind, into.kind) == (Kind::I32, Kind::I64);
    (from.kind == into.kind || is_widened) && (into.nullable || !from.nullable)
}

struct Matched<'a, T> {
    /// The service's, each with the procedure's of that name.
    pairs: Vec<(&'a T, &'a T)>,
    /// The procedure's others.
    new: Vec<&'a T>,
}

fn pair<'a, T>(
    what: &str,
    [theirs, ours]: [&'a [T]; 2],
    name_of: impl Fn(&T) -> &String,
) -> Result<Matched<'a, T>, String> {
    let places: HashMap<_, _> = ours.iter().map(&name_of).zip(0..).collect();
    let mut unmatched: Vec<_> = ours.iter().map(Some).collect();
    let mut pairs = Vec::new();
    for their in theirs {
        let name = name_of(their);
        let place: &usize =
            (places.get(name)).ok_or_else(|| format!("it has no {what} `{name}`"))?;
        // Repeating a column would multiply a result after its size was checked.
        let our = unmatched[*place].take();
        pairs.push((
            their,
            our.ok_or_else(|| format!("the service lists {what} `{name}` twice"))?,
        ));
    }
    let new = unmatched.into_iter().flatten().collect();
    Ok(Matched { pairs, new })
}

fn spelt(shape: &Shape) -> String {
    match shape {
        Shape::One(ty) => ty.to_string(),
        Shape::List(ty) => format!("{ty}[]"),
        Shape::Records(fields) => format!("a list of records of {} fields", fields.len()),
        Shape::Choice(names) => format!("one of {} sort orders", names.len()),
    }
}

fn differing<T: std::fmt::Display>(what: &str, name: &str, is: T, was: T) -> String {
    format!("{what} `{name}` is `{is}`, and the service expects `{was}`")
}

fn lacking(what: &str, name: &str) -> String {
    format!("it needs {what} `{name}`, which the service lacks")
}
