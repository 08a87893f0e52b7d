//! Columns are found by name, and rows are collected within limits.

use std::fmt::Display;

use casemate_wire::database::{Failure, Field, Value};

use crate::{Fault, Limits, Rows};

/// For each of `wanted`, its place among the names that the engine gives.
pub(crate) fn places(wanted: &[Field], found: &[&str]) -> Result<Vec<usize>, Fault> {
    let place = |Field { name, .. }: &Field| {
        let mut places = (0..found.len()).filter(|&at| found[at].eq_ignore_ascii_case(name));
        let how_many = match (places.next(), places.next()) {
            (Some(place), None) => return Ok(place),
            (None, _) => "no",
            (Some(_), Some(_)) => "more than one",
        };
        let found = found.join(", ");
        let detail = format!("it returns {how_many} column `{name}`; it gives ({found})");
        Err(Fault::new(Failure::Failed, detail))
    };
    wanted.iter().map(place).collect()
}

/// `found` is the engine's name for a type, and never data.
pub(crate) fn bad_value(Field { name, ty }: &Field, found: impl Display) -> Fault {
    let detail = format!("column `{name}` is `{ty}`, and this {found} is not");
    Fault::new(Failure::BadValue, detail)
}

/// Call [`Collector::row`] for each row, and then [`Collector::push`] for each of its columns.
pub(crate) struct Collector {
    rows: Rows,
    bytes: usize,
    limits: Limits,
}

impl Collector {
    pub(crate) fn new(limits: Limits) -> Self {
        let (rows, bytes) = (Rows::default(), 0);
        Self {
            rows,
            bytes,
            limits,
        }
    }

    pub(crate) fn row(&mut self) -> Result<(), Fault> {
        self.rows.count += 1;
        match self.rows.count > self.limits.rows as u64 {
            true => Err(Failure::ManyRows.into()),
            false => Ok(()),
        }
    }

    /// `value` is `None` if it could not be converted from the type that `found` names.
    pub(crate) fn push(
        &mut self,
        column: &Field,
        value: Option<Value>,
        found: impl Display,
    ) -> Result<(), Fault> {
        let value = match value {
            Some(value) if column.ty.admits(&value) => value,
            Some(Value::Null) => return Err(bad_value(column, "NULL")),
            _ => return Err(bad_value(column, found)),
        };
        self.bytes += value.size();
        if self.bytes > self.limits.bytes {
            return Err(Failure::TooLarge.into());
        }
        self.rows.values.push(value);
        Ok(())
    }

    pub(crate) fn finish(self) -> Rows {
        self.rows
    }
}
