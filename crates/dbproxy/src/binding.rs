//! Matches the signature that a service was built with to the procedure as it is now, by name.

use std::mem;

use casemate_wire::database::{Failure, Field, Signature, Type, Value};

pub(crate) struct Binding {
    /// For each of the service's parameters, its type and its place among the procedure's.
    parameters: Vec<(Type, usize)>,
    /// For each of the service's columns, its place among the procedure's. No place comes twice.
    pub(crate) columns: Vec<usize>,
    parameter_count: usize,
    column_count: usize,
}

impl Binding {
    /// The error says what differs.
    pub(crate) fn new(service: &Signature, procedure: &Signature) -> Result<Self, String> {
        let (was, is) = (service.cardinality, procedure.cardinality);
        if was != is {
            return Err(format!("it is `{is}`, and the service expects `{was}`"));
        }
        let (theirs, ours) = (&service.parameters, &procedure.parameters);
        let parameters = places("parameter", theirs, ours, fits)?;
        let is_sent = |field: &Field| theirs.iter().any(|sent| sent.name == field.name);
        if let Some(new) = ours.iter().find(|f| !f.ty.nullable && !is_sent(f)) {
            let name = &new.name;
            return Err(format!(
                "it needs parameter `{name}`, which the service lacks"
            ));
        }
        let is_readable = |expected, given| fits(given, expected);
        Ok(Self {
            parameters: theirs.iter().map(|f| f.ty).zip(parameters).collect(),
            columns: places("column", &service.columns, &procedure.columns, is_readable)?,
            parameter_count: ours.len(),
            column_count: procedure.columns.len(),
        })
    }

    /// From the service's order to the procedure's, with NULL for what the service does not know.
    pub(crate) fn arguments(&self, sent: Vec<Value>) -> Result<Vec<Value>, Failure> {
        let mut pairs = self.parameters.iter().zip(&sent);
        if sent.len() != self.parameters.len() || !pairs.all(|((ty, _), value)| ty.admits(value)) {
            return Err(Failure::BadArgument);
        }
        let places = self.parameters.iter().map(|&(_, place)| place);
        if places.clone().eq(0..self.parameter_count) {
            return Ok(sent);
        }
        let mut arguments = vec![Value::Null; self.parameter_count];
        for (place, value) in places.zip(sent) {
            arguments[place] = value;
        }
        Ok(arguments)
    }

    /// From the procedure's columns to the service's.
    pub(crate) fn rows(&self, mut values: Vec<Value>) -> Vec<Value> {
        if self.columns.iter().copied().eq(0..self.column_count) {
            return values;
        }
        let mut rows = Vec::new();
        for row in values.chunks_mut(self.column_count) {
            let take = |&place: &usize| mem::replace(&mut row[place], Value::Null);
            rows.extend(self.columns.iter().map(take));
        }
        rows
    }
}

/// Whether every value of the one type is also one of the other.
fn fits(from: Type, into: Type) -> bool {
    from.kind == into.kind && (into.nullable || !from.nullable)
}

fn places(
    what: &str,
    theirs: &[Field],
    ours: &[Field],
    agree: impl Fn(Type, Type) -> bool,
) -> Result<Vec<usize>, String> {
    let mut places = Vec::new();
    for Field { name, ty } in theirs {
        let place = ours.iter().position(|field| field.name == *name);
        let place = place.ok_or_else(|| format!("it has no {what} `{name}`"))?;
        let now = ours[place].ty;
        if !agree(*ty, now) {
            return Err(format!(
                "{what} `{name}` is `{now}`, and the service expects `{ty}`"
            ));
        }
        // Repeating a column would multiply a result after its size was checked.
        if places.contains(&place) {
            return Err(format!("the service lists {what} `{name}` twice"));
        }
        places.push(place);
    }
    Ok(places)
}
