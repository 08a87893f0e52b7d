//! The types of parameters and columns, and their values.

use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

/// From 0001-01-01 to 9999-12-29, in days from 1970. Every engine and the SDK's types hold these.
pub const DAYS: RangeInclusive<i32> = -719_162..=2_932_894;

const MICROS_PER_DAY: i64 = 24 * 60 * 60 * 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    I64,
    F64,
    Bool,
    Text,
    Bytes,
    /// A [`Value::I64`] that fits 32 bits.
    I32,
    Timestamp,
    Date,
    Uuid,
    Decimal,
    Json,
}

impl Kind {
    pub const ALL: [Self; 11] = [
        Self::I32,
        Self::I64,
        Self::F64,
        Self::Bool,
        Self::Text,
        Self::Bytes,
        Self::Timestamp,
        Self::Date,
        Self::Uuid,
        Self::Decimal,
        Self::Json,
    ];
}

/// As an annotation spells it.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::F64 => "f64",
            Self::Bool => "bool",
            Self::Text => "text",
            Self::Bytes => "bytes",
            Self::Timestamp => "timestamp",
            Self::Date => "date",
            Self::Uuid => "uuid",
            Self::Decimal => "decimal",
            Self::Json => "json",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Type {
    pub kind: Kind,
    pub nullable: bool,
}

impl Type {
    /// The text of a decimal or of JSON needs a parser, so whoever uses it checks that.
    pub fn admits(self, value: &Value) -> bool {
        match (self.kind, value) {
            (_, Value::Null) => self.nullable,
            (Kind::I32, Value::I64(number)) => i32::try_from(*number).is_ok(),
            // SQLite would store NULL for NaN, and MySQL has no infinity.
            (Kind::F64, Value::F64(number)) => number.is_finite(),
            (Kind::Timestamp, Value::Timestamp(micros)) => {
                DAYS.contains(&(micros.div_euclid(MICROS_PER_DAY) as i32))
            }
            (Kind::Date, Value::Date(days)) => DAYS.contains(days),
            (Kind::I64, Value::I64(_))
            | (Kind::Bool, Value::Bool(_))
            | (Kind::Text, Value::Text(_))
            | (Kind::Bytes, Value::Bytes(_))
            | (Kind::Uuid, Value::Uuid(_))
            | (Kind::Decimal, Value::Decimal(_))
            | (Kind::Json, Value::Json(_)) => true,
            _ => false,
        }
    }
}

/// As an annotation spells it.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.kind, if self.nullable { "?" } else { "" })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Value {
    Null,
    I64(i64),
    F64(f64),
    Bool(bool),
    Text(String),
    Bytes(#[serde(with = "serde_bytes")] Vec<u8>),
    /// Microseconds from the start of 1970, in UTC.
    Timestamp(i64),
    /// Days from 1970-01-01.
    Date(i32),
    Uuid([u8; 16]),
    /// As `rust_decimal` writes it, such as `-19.90`: up to 28 digits, and no exponent.
    Decimal(String),
    /// The text of one JSON value.
    Json(String),
}

impl Value {
    /// The bytes that it takes in memory, which are no fewer than in a frame.
    pub fn size(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Text(text) | Self::Decimal(text) | Self::Json(text) => text.len(),
                Self::Bytes(bytes) => bytes.len(),
                _ => 0,
            }
    }
}
