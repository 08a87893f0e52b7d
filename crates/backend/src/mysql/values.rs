//! Values to and from the binary protocol.

use std::fmt;

use casemate_wire::database::{Failure, Field, Kind, Value};
use sqlx::mysql::{MySqlArguments, MySqlColumn, MySqlRow, MySqlTypeInfo};
use sqlx::{Arguments, Column as _, Decode, MySql, Row, Type, TypeInfo};

use crate::convert::{decimal, from_float, from_integer, from_numeric, from_text, to_text};
use crate::rows::places;
use crate::{Argument, Fault, Statement};

pub(super) fn bind(arguments: &[Argument<'_>]) -> Result<MySqlArguments, Fault> {
    let mut bound = MySqlArguments::default();
    for argument in arguments {
        let Argument::One(value) = argument else {
            return Err(Fault::new(Failure::Failed, "MySQL has no arrays"));
        };
        let added = match value {
            Value::Null => bound.add(None::<&str>),
            Value::I64(number) => bound.add(number),
            Value::F64(number) => bound.add(number),
            Value::Bool(truth) => bound.add(truth),
            Value::Bytes(bytes) => bound.add(bytes),
            // As text, the server would compare it and add to it as a double.
            Value::Decimal(text) => bound.add(decimal(text).ok_or(Failure::BadArgument)?),
            other => bound.add(&*to_text(other).ok_or(Failure::BadArgument)?),
        };
        added.map_err(|error| Fault::new(Failure::BadArgument, error))?;
    }
    Ok(bound)
}

/// How the server sends a column.
#[derive(Clone, Copy)]
enum Form {
    Signed,
    Unsigned,
    Bits,
    Float,
    Numeric,
    Date,
    Datetime,
    Text,
    Binary,
    Null,
    Other,
}

impl Form {
    fn of(ty: &MySqlTypeInfo) -> Self {
        match ty.name() {
            "NULL" => Self::Null,
            "BIT" => Self::Bits,
            "YEAR" => Self::Unsigned,
            "FLOAT" | "DOUBLE" => Self::Float,
            "DECIMAL" => Self::Numeric,
            "DATE" => Self::Date,
            "DATETIME" | "TIMESTAMP" => Self::Datetime,
            "JSON" | "SET" => Self::Text,
            _ if <u64 as Type<MySql>>::compatible(ty) => Self::Unsigned,
            _ if <i64 as Type<MySql>>::compatible(ty) => Self::Signed,
            // This goes by the collation. The name calls text with a `_bin` collation binary.
            _ if <str as Type<MySql>>::compatible(ty) => Self::Text,
            _ if <[u8] as Type<MySql>>::compatible(ty) => Self::Binary,
            _ => Self::Other,
        }
    }

    /// Whether some of its values are of that kind.
    fn can_be(self, kind: Kind) -> bool {
        use Kind::*;
        match self {
            Self::Signed | Self::Unsigned => matches!(kind, I32 | I64 | F64 | Bool | Decimal),
            Self::Bits => matches!(kind, I32 | I64 | Bool),
            Self::Float => kind == F64,
            Self::Numeric => matches!(kind, I32 | I64 | F64 | Decimal),
            Self::Date => kind == Date,
            Self::Datetime => kind == Timestamp,
            // These are all bound as text, so an expression of one is text.
            Self::Text => matches!(kind, Text | Json | Uuid | Timestamp | Date),
            Self::Binary => matches!(kind, Bytes | Uuid),
            Self::Null => true,
            Self::Other => false,
        }
    }

    fn read(self, bytes: &[u8], kind: Kind) -> Option<Value> {
        let append = |number: i128, byte: &u8| number << 8 | i128::from(*byte);
        match self {
            _ if !self.can_be(kind) => None,
            Self::Signed => {
                let sign = -i128::from(bytes.last()? >> 7);
                from_integer(bytes.iter().rev().fold(sign, append), kind)
            }
            Self::Unsigned => from_integer(bytes.iter().rev().fold(0, append), kind),
            Self::Bits => from_integer(bytes.iter().fold(0, append), kind),
            Self::Float => match bytes.try_into() {
                Ok(single) => from_float(f32::from_le_bytes(single).into(), kind),
                Err(_) => from_float(f64::from_le_bytes(bytes.try_into().ok()?), kind),
            },
            Self::Numeric => from_numeric(str::from_utf8(bytes).ok()?, kind),
            Self::Date | Self::Datetime => from_text(&civil(bytes, kind)?, kind),
            Self::Text => from_text(str::from_utf8(bytes).ok()?, kind),
            Self::Binary if kind == Kind::Uuid => bytes.try_into().ok().map(Value::Uuid),
            Self::Binary => Some(Value::Bytes(bytes.into())),
            Self::Null | Self::Other => None,
        }
    }
}

/// After a length come the fields, less those at the end that are 0. A zero date does not parse.
fn civil(bytes: &[u8], kind: Kind) -> Option<String> {
    let (sent, mut fields) = (bytes.get(1..)?, [0; 11]);
    fields.get_mut(..sent.len())?.copy_from_slice(sent);
    let [low, high, month, day, hour, minute, second, micros @ ..] = fields;
    let (year, micros) = (u16::from_le_bytes([low, high]), u32::from_le_bytes(micros));
    let date = format!("{year:04}-{month:02}-{day:02}");
    Some(match kind {
        Kind::Date => date,
        _ => format!("{date} {hour:02}:{minute:02}:{second:02}.{micros:06}"),
    })
}

/// One that is wanted. It shows as the name of its type.
pub(super) struct Column {
    place: usize,
    form: Form,
    ty: MySqlTypeInfo,
}

impl Column {
    /// `None` if the value is not of that kind.
    pub(super) fn read(&self, row: &MySqlRow, kind: Kind) -> Option<Value> {
        // Only a real NULL has no bytes. sqlx's `is_null` takes a zero date for one too.
        match <&[u8] as Decode<MySql>>::decode(row.try_get_raw(self.place).ok()?) {
            Ok(bytes) => self.form.read(bytes, kind),
            Err(_) => Some(Value::Null),
        }
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.form {
            Form::Text => "text",
            _ => self.ty.name(),
        })
    }
}

pub(super) fn layout(wanted: &[Field], found: &[MySqlColumn]) -> Result<Vec<Column>, Fault> {
    let names: Vec<&str> = found.iter().map(|column| column.name()).collect();
    let column = |place: usize| {
        let ty = found[place].type_info().clone();
        Column {
            place,
            form: Form::of(&ty),
            ty,
        }
    };
    Ok(places(wanted, &names)?.into_iter().map(column).collect())
}

/// `found` are the columns of the prepared statement.
pub(super) fn check(statement: &Statement, found: &[MySqlColumn]) -> Result<(), Fault> {
    // MariaDB describes what RETURNING or CALL gives only when it runs.
    if found.is_empty() && statement.writes && may_return(&statement.sql) {
        return Ok(());
    }
    for (Field { name, ty }, column) in statement
        .columns
        .iter()
        .zip(layout(&statement.columns, found)?)
    {
        // The type of an expression can depend on arguments, which the server has not yet seen.
        let origin = found[column.place].origin();
        let is_stored = origin
            .table_column()
            .is_some_and(|it| it.table.contains('.'));
        if (is_stored || statement.slots.is_empty()) && !column.form.can_be(ty.kind) {
            let detail =
                format!("column `{name}` is declared `{ty}`, and the engine gives {column}");
            return Err(Fault::new(Failure::Failed, detail));
        }
    }
    Ok(())
}

fn may_return(sql: &str) -> bool {
    let mut words = sql.split(|character: char| !character.is_ascii_alphabetic());
    words.any(|word| word.eq_ignore_ascii_case("returning") || word.eq_ignore_ascii_case("call"))
}
