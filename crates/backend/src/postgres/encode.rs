//! Arguments, as the server takes them.

use std::error::Error;
use std::fmt;

use bytes::{BufMut, BytesMut};
use casemate_wire::database::{Failure, Kind, Value};
use tokio_postgres::types::{Format, IsNull, ToSql, Type, to_sql_checked};

use super::decode::{EPOCH_DAYS, EPOCH_MICROS, base};
use crate::{Argument, Fault, Query, Slot, is_well_formed};

type Encoded = Result<IsNull, Box<dyn Error + Send + Sync>>;

pub(super) fn type_of(slot: Slot) -> Type {
    let (one, array) = match slot.kind {
        Kind::I32 => (Type::INT4, Type::INT4_ARRAY),
        Kind::I64 => (Type::INT8, Type::INT8_ARRAY),
        Kind::F64 => (Type::FLOAT8, Type::FLOAT8_ARRAY),
        Kind::Bool => (Type::BOOL, Type::BOOL_ARRAY),
        Kind::Text => (Type::TEXT, Type::TEXT_ARRAY),
        Kind::Bytes => (Type::BYTEA, Type::BYTEA_ARRAY),
        Kind::Timestamp => (Type::TIMESTAMPTZ, Type::TIMESTAMPTZ_ARRAY),
        Kind::Date => (Type::DATE, Type::DATE_ARRAY),
        Kind::Uuid => (Type::UUID, Type::UUID_ARRAY),
        Kind::Decimal => (Type::NUMERIC, Type::NUMERIC_ARRAY),
        Kind::Json => (Type::JSONB, Type::JSONB_ARRAY),
    };
    if slot.is_array { array } else { one }
}

/// The server would take the bytes of one type for those of another, and a decimal in an array is
/// written without quotes.
pub(super) fn check(query: &Query<'_>) -> Result<(), Fault> {
    let fits = |(slot, argument): (&Slot, &Argument<'_>)| {
        let ty = casemate_wire::database::Type {
            kind: slot.kind,
            nullable: true,
        };
        let fits = |value: &&Value| ty.admits(value) && is_well_formed(value);
        match argument {
            Argument::One(value) => !slot.is_array && fits(value),
            Argument::Array(values) => slot.is_array && values.iter().all(fits),
        }
    };
    match query.statement.slots.iter().zip(&query.arguments).all(fits) {
        true => Ok(()),
        false => Err(Failure::BadArgument.into()),
    }
}

/// An argument that has passed [`check`].
pub(super) struct Bound<'a>(pub(super) &'a Argument<'a>);

/// tokio-postgres can log its arguments.
impl fmt::Debug for Bound<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

impl ToSql for Bound<'_> {
    fn to_sql(&self, ty: &Type, out: &mut BytesMut) -> Encoded {
        match self.0 {
            Argument::One(value) => one(value, ty, out),
            Argument::Array(values) if *ty == Type::NUMERIC_ARRAY => {
                let texts = values.iter().map(|value| match value {
                    Value::Decimal(text) => text,
                    _ => "NULL",
                });
                let texts: Vec<_> = texts.collect();
                out.put_slice(format!("{{{}}}", texts.join(",")).as_bytes());
                Ok(IsNull::No)
            }
            Argument::Array(values) => {
                let items: Vec<_> = values.iter().copied().map(Argument::One).collect();
                items.iter().map(Bound).collect::<Vec<_>>().to_sql(ty, out)
            }
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, ty: &Type) -> Format {
        match *ty {
            Type::NUMERIC | Type::NUMERIC_ARRAY => Format::Text,
            _ => Format::Binary,
        }
    }

    to_sql_checked!();
}

fn one(value: &Value, ty: &Type, out: &mut BytesMut) -> Encoded {
    match value {
        Value::Null => return Ok(IsNull::Yes),
        Value::I64(number) if *ty == Type::INT4 => out.put_i32(i32::try_from(*number)?),
        Value::I64(number) => out.put_i64(*number),
        Value::F64(number) => out.put_f64(*number),
        Value::Bool(truth) => out.put_u8(u8::from(*truth)),
        Value::Bytes(bytes) => out.put_slice(bytes),
        Value::Timestamp(micros) => out.put_i64(micros - EPOCH_MICROS),
        Value::Date(days) => out.put_i32(days - EPOCH_DAYS),
        Value::Uuid(bytes) => out.put_slice(bytes),
        Value::Json(text) if *base(ty) == Type::JSONB => {
            // The version of the format.
            out.put_u8(1);
            out.put_slice(text.as_bytes());
        }
        Value::Text(text) | Value::Decimal(text) | Value::Json(text) => {
            out.put_slice(text.as_bytes());
        }
    }
    Ok(IsNull::No)
}
