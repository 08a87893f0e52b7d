//! All that a service knows of a procedure.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{MAX_FIELDS, Type, at_most};
use crate::codec;

/// The most bytes in the name of a procedure, parameter or column. PostgreSQL allows no more.
pub const MAX_NAME: usize = 63;

/// Whether this can name a procedure, parameter or column. Such a name is safe to log.
pub fn is_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
    name.len() <= MAX_NAME
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(is_allowed)
}

/// The proxy matches all its parts by name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    pub name: String,
    pub cardinality: Cardinality,
    /// Whether it can change the database, so that a lost reply leaves its outcome unknown.
    pub writes: bool,
    #[serde(deserialize_with = "at_most::<MAX_FIELDS, _, _>")]
    pub parameters: Vec<Parameter>,
    #[serde(deserialize_with = "at_most::<MAX_FIELDS, _, _>")]
    pub columns: Vec<Field>,
}

impl Signature {
    /// Whether every name in it passes [`is_name`].
    pub fn is_well_named(&self) -> bool {
        let are_named = |fields: &[Field]| fields.iter().all(|field| is_name(&field.name));
        let is_named = |parameter: &Parameter| {
            is_name(&parameter.name)
                && match &parameter.shape {
                    Shape::One(_) | Shape::List(_) => true,
                    Shape::Records(fields) => are_named(fields),
                    Shape::Choice(choices) => choices.iter().all(|choice| is_name(choice)),
                }
        };
        is_name(&self.name) && are_named(&self.columns) && self.parameters.iter().all(is_named)
    }
}

/// A column, or a field of a record.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub ty: Type,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
    pub shape: Shape,
}

/// Each says how its argument is laid out among a call's values.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shape {
    /// One value.
    One(Type),
    /// An `I64` with the number of items, then each item.
    List(Type),
    /// An `I64` with the number of records, then each record's fields in this order.
    Records(#[serde(deserialize_with = "at_most::<MAX_FIELDS, _, _>")] Vec<Field>),
    /// A sort order: an `I64` with its place among these names.
    Choice(#[serde(deserialize_with = "at_most::<MAX_FIELDS, _, _>")] Vec<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cardinality {
    /// Exactly one row.
    One,
    /// One row or none.
    Opt,
    Many,
    /// No rows, but the number that were changed.
    Count,
}

/// As an annotation spells it.
impl fmt::Display for Cardinality {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::One => ":one",
            Self::Opt => ":opt",
            Self::Many => ":many",
            Self::Count => ":count",
        })
    }
}

/// A signature as a service's binary holds it. The linker keeps only those that the service calls,
/// so the binary itself tells `check` and `reload` what a change would break.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    /// If `procedures!` named one.
    pub database: Option<String>,
    pub signature: Signature,
}

impl Stamp {
    /// What each begins with. A length in four bytes follows, and then the stamp.
    pub const MARK: &[u8] = b"\0casemate-signature-1\0";

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut body = Vec::new();
        codec::encode(self, &mut body);
        [Self::MARK, &(body.len() as u32).to_le_bytes(), &body].concat()
    }

    /// The stamp that `bytes` begin with, if they do.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let (length, rest) = bytes.strip_prefix(Self::MARK)?.split_first_chunk()?;
        let stamp: Self = codec::decode(rest.get(..u32::from_le_bytes(*length) as usize)?).ok()?;
        stamp.signature.is_well_named().then_some(stamp)
    }
}
