//! Values to and from the text and numbers that engines hold. What does not fit is `None`.

use std::borrow::Cow;

use casemate_wire::database::{Kind, Value};
use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;
use rust_decimal::Decimal;
use uuid::Uuid;

use crate::json::is_json;

const MICROS_PER_SECOND: i64 = 1_000_000;
const MICROS_PER_DAY: i64 = 24 * 60 * 60 * MICROS_PER_SECOND;

/// Any decimal of this many significant digits comes back from an `f64` as it went in.
const FLOAT_DIGITS: usize = f64::DIGITS as usize;

/// Whether the text of a decimal or of JSON parses. Any other value is well formed.
pub fn is_well_formed(value: &Value) -> bool {
    match value {
        Value::Decimal(text) => decimal(text).is_some(),
        Value::Json(text) => is_json(text),
        _ => true,
    }
}

/// The canonical text of any value but NULL, a number, a bool or bytes.
///
/// A timestamp is `YYYY-MM-DD HH:MM:SS[.ffffff]` in UTC, which sorts as time does, even beside
/// SQLite's `CURRENT_TIMESTAMP`.
pub(crate) fn to_text(value: &Value) -> Option<Cow<'_, str>> {
    Some(match value {
        Value::Text(text) | Value::Decimal(text) | Value::Json(text) => text.into(),
        Value::Timestamp(micros) => {
            let seconds = civil(*micros)?.strftime("%Y-%m-%d %H:%M:%S");
            match micros.rem_euclid(MICROS_PER_SECOND) {
                0 => seconds.to_string().into(),
                fraction => format!("{seconds}.{fraction:06}").into(),
            }
        }
        Value::Date(days) => {
            let midnight = civil(i64::from(*days).checked_mul(MICROS_PER_DAY)?)?;
            midnight.date().to_string().into()
        }
        Value::Uuid(bytes) => Uuid::from_bytes(*bytes).to_string().into(),
        Value::Null | Value::I64(_) | Value::F64(_) | Value::Bool(_) | Value::Bytes(_) => {
            return None;
        }
    })
}

/// The reverse of [`to_text`]. A timestamp may also be RFC 3339.
pub(crate) fn from_text(text: &str, kind: Kind) -> Option<Value> {
    match kind {
        Kind::Text => Some(Value::Text(text.to_owned())),
        Kind::Json => is_json(text).then(|| Value::Json(text.to_owned())),
        Kind::Timestamp => timestamp(text).map(Value::Timestamp),
        Kind::Date => date(text).map(Value::Date),
        Kind::Uuid => Some(Value::Uuid(Uuid::try_parse(text).ok()?.into_bytes())),
        Kind::Decimal => Some(Value::Decimal(decimal(text)?.to_string())),
        Kind::I32 | Kind::I64 | Kind::F64 | Kind::Bool | Kind::Bytes => None,
    }
}

/// An integer of the engine's, as any kind of number that holds it exactly. 0 and 1 are bools too.
pub(crate) fn from_integer(number: i128, kind: Kind) -> Option<Value> {
    match kind {
        Kind::I64 => i64::try_from(number).ok().map(Value::I64),
        Kind::I32 => Some(Value::I64(i32::try_from(number).ok()?.into())),
        Kind::Bool => matches!(number, 0 | 1).then_some(Value::Bool(number == 1)),
        Kind::F64 => (number as f64 as i128 == number).then_some(Value::F64(number as f64)),
        Kind::Decimal => from_text(&number.to_string(), kind),
        _ => None,
    }
}

/// A float of the engine's. It is a decimal only if so short that it cannot have been rounded.
pub(crate) fn from_float(number: f64, kind: Kind) -> Option<Value> {
    match kind {
        Kind::F64 => number.is_finite().then_some(Value::F64(number)),
        Kind::Decimal => {
            // The shortest text that gives this float, with no exponent.
            let text = number.to_string();
            let digits = text.replace(['-', '.'], "");
            let is_exact = digits.trim_matches('0').len() <= FLOAT_DIGITS;
            from_text(&text, kind).filter(|_| is_exact)
        }
        _ => None,
    }
}

/// A `NUMERIC` of the engine's, such as `-19.90`. It is an integer if whole, as `sum` gives.
///
/// As `f64` it is the nearest, since `avg` gives a `NUMERIC` on servers and a float on SQLite.
pub(crate) fn from_numeric(text: &str, kind: Kind) -> Option<Value> {
    match kind {
        Kind::Decimal => from_text(text, kind),
        Kind::I32 | Kind::I64 => from_integer(trimmed(text).parse().ok()?, kind),
        Kind::F64 => from_float(text.parse().ok()?, kind),
        _ => None,
    }
}

/// It never rounds, but drops zeros at the end if there is no room for them all.
pub(crate) fn decimal(text: &str) -> Option<Decimal> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
    // The library's parser recurses for each digit, and a needless zero is a digit.
    let exact = |text: &str| Decimal::from_str_exact(Some(text).filter(|t| t.len() <= 64)?).ok();
    if !is_digits(whole) || !is_digits(fraction) {
        return None;
    }
    exact(text).or_else(|| exact(trimmed(text)))
}

/// Without the zeros that end a fraction.
fn trimmed(number: &str) -> &str {
    match number.contains('.') {
        true => number.trim_end_matches('0').trim_end_matches('.'),
        false => number,
    }
}

fn civil(micros: i64) -> Option<DateTime> {
    Some(Offset::UTC.to_datetime(Timestamp::from_microsecond(micros).ok()?))
}

fn timestamp(text: &str) -> Option<i64> {
    // The library would take a date alone for midnight, and pass over a zone in a civil time.
    let time = text.get("YYYY-MM-DD ".len()..)?;
    let is_civil = time.bytes().all(|byte| b"0123456789:.".contains(&byte));
    let instant = match is_civil {
        true => Offset::UTC.to_timestamp(text.parse().ok()?).ok()?,
        false => text.parse().ok()?,
    };
    (instant.subsec_nanosecond() % 1000 == 0).then(|| instant.as_microsecond())
}

fn date(text: &str) -> Option<i32> {
    // The library would drop a time of day.
    let text = Some(text).filter(|text| text.len() == "YYYY-MM-DD".len())?;
    let midnight = DateTime::from(text.parse::<Date>().ok()?);
    let micros = Offset::UTC.to_timestamp(midnight).ok()?.as_microsecond();
    i32::try_from(micros / MICROS_PER_DAY).ok()
}

#[cfg(test)]
mod tests;
