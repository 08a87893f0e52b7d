//! Columns, in the server's binary format, become values of their declared types.

use std::error::Error;
use std::fmt::Write;

use casemate_wire::database::{Kind, Value};
use tokio_postgres::Row;
use tokio_postgres::types::{self, FromSql, Type};

use crate::convert::{from_float, from_integer, from_numeric, from_text};

/// The server counts from 2000-01-01.
pub(super) const EPOCH_DAYS: i32 = 10_957;
pub(super) const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * 24 * 60 * 60 * 1_000_000;

/// What a domain is made from.
pub(super) fn base(ty: &Type) -> &Type {
    match ty.kind() {
        types::Kind::Domain(inner) => base(inner),
        _ => ty,
    }
}

/// Whether any value of the server's type is one of this kind.
pub(super) fn can_fit(ty: &Type, kind: Kind) -> bool {
    let ty = base(ty);
    match *ty {
        Type::INT2 | Type::INT4 | Type::INT8 | Type::NUMERIC => {
            matches!(kind, Kind::I32 | Kind::I64 | Kind::F64 | Kind::Decimal)
        }
        Type::FLOAT4 | Type::FLOAT8 => kind == Kind::F64,
        Type::BOOL => kind == Kind::Bool,
        Type::BYTEA => kind == Kind::Bytes,
        Type::TIMESTAMP | Type::TIMESTAMPTZ => kind == Kind::Timestamp,
        Type::DATE => kind == Kind::Date,
        Type::UUID => kind == Kind::Uuid,
        Type::JSON | Type::JSONB => kind == Kind::Json,
        Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME => kind == Kind::Text,
        _ => {
            let is_text = matches!(ty.kind(), types::Kind::Enum(_)) || ty.name() == "citext";
            is_text && kind == Kind::Text
        }
    }
}

pub(super) fn decode(row: &Row, place: usize, kind: Kind) -> Option<Value> {
    let Some(Raw(bytes)) = row.try_get(place).ok()? else {
        return Some(Value::Null);
    };
    let ty = Some(base(row.columns()[place].type_())).filter(|ty| can_fit(ty, kind))?;
    match *ty {
        Type::INT2 => from_integer(i16::from_be_bytes(sized(bytes)?).into(), kind),
        Type::INT4 => from_integer(i32::from_be_bytes(sized(bytes)?).into(), kind),
        Type::INT8 => from_integer(i64::from_be_bytes(sized(bytes)?).into(), kind),
        Type::NUMERIC => from_numeric(&numeric(bytes)?, kind),
        Type::FLOAT4 => from_float(f32::from_be_bytes(sized(bytes)?).into(), kind),
        Type::FLOAT8 => from_float(f64::from_be_bytes(sized(bytes)?), kind),
        Type::BOOL => Some(Value::Bool(sized(bytes)? != [0])),
        Type::BYTEA => Some(Value::Bytes(bytes.to_vec())),
        // An infinity is the largest or smallest number: it overflows here, or is not admitted.
        Type::TIMESTAMP | Type::TIMESTAMPTZ => {
            let micros = i64::from_be_bytes(sized(bytes)?);
            micros.checked_add(EPOCH_MICROS).map(Value::Timestamp)
        }
        Type::DATE => {
            let days = i32::from_be_bytes(sized(bytes)?);
            days.checked_add(EPOCH_DAYS).map(Value::Date)
        }
        Type::UUID => sized(bytes).map(Value::Uuid),
        Type::JSONB => from_text(str::from_utf8(bytes.strip_prefix(&[1])?).ok()?, kind),
        _ => from_text(str::from_utf8(bytes).ok()?, kind),
    }
}

fn sized<const N: usize>(bytes: &[u8]) -> Option<[u8; N]> {
    bytes.try_into().ok()
}

/// As the server would write it. NaN and the infinities, which are other signs, give `None`.
fn numeric(bytes: &[u8]) -> Option<String> {
    // Its digits are in base 10,000, and `weight` is the power of the first.
    let [_, weight, sign, scale, digits @ ..] = bytes.as_chunks::<2>().0 else {
        return None;
    };
    let weight = i32::from(i16::from_be_bytes(*weight));
    let scale = usize::from(u16::from_be_bytes(*scale));
    let digit = |power: i32| {
        let place = usize::try_from(weight - power).ok();
        let digit = place.and_then(|place| digits.get(place));
        digit.map_or(0, |digit| u16::from_be_bytes(*digit))
    };
    let mut text = match sign {
        [0, 0] => digit(weight.max(0)).to_string(),
        [0x40, 0] => format!("-{}", digit(weight.max(0))),
        _ => return None,
    };
    for power in (0..weight).rev() {
        write!(text, "{:04}", digit(power)).ok()?;
    }
    if scale > 0 {
        text.push('.');
        let end = text.len() + scale;
        for place in 1..=scale.div_ceil(4) {
            write!(text, "{:04}", digit(-(place as i32))).ok()?;
        }
        text.truncate(end);
    }
    Some(text)
}

struct Raw<'a>(&'a [u8]);

impl<'a> FromSql<'a> for Raw<'a> {
    fn from_sql(_: &Type, bytes: &'a [u8]) -> Result<Self, Box<dyn Error + Send + Sync>> {
        Ok(Self(bytes))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}
