//! A procedure's parameters, records, sort orders and columns.

use std::collections::BTreeMap;

use casemate_wire::database::{Field, Parameter, Shape};

use crate::annotation::{Annotations, Key};
use crate::declaration::{self, Declared};
use crate::dialect::Signs;
use crate::lexer::{self, Class, Token};
use crate::{Error, Location, statement};

/// The parameter that `-- order:` lines make.
const ORDER: &str = "order";

/// By name, each with the line that first declared it.
type Records = BTreeMap<String, (Vec<Field>, Location)>;

/// What earlier procedures have declared.
#[derive(Clone, Default)]
pub(crate) struct Known {
    records: Records,
    /// The columns of each `-- row:`.
    rows: BTreeMap<String, Vec<Field>>,
}

#[derive(Default)]
pub(crate) struct Header {
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) records: Vec<String>,
    pub(crate) orders: Vec<String>,
    pub(crate) row: Option<String>,
    pub(crate) columns: Vec<Field>,
}

impl Header {
    /// `known` gains this procedure's records and row.
    pub(crate) fn read(
        annotations: &Annotations<'_>,
        known: &mut Known,
        signs: &mut Signs,
    ) -> Result<Self, Error> {
        let mut header = Self::default();
        declare_records(annotations, &mut known.records)?;
        for (value, at) in annotations.all(Key::Params) {
            for (name, declared) in declaration::typed_names(value, at)? {
                let shape = header.shape(declared, &known.records, at)?;
                header.add_parameter(name, shape, at)?;
            }
        }
        header.add_orders(annotations, signs)?;
        for (value, at) in annotations.all(Key::Returns) {
            declaration::fields(value, &mut header.columns, at)?;
        }
        if let Some((value, at)) = annotations.single(Key::Row)? {
            let name = declaration::type_name(value, at)?.to_owned();
            let first = known.rows.entry(name.clone());
            let first = first.or_insert_with(|| header.columns.clone());
            if header.columns.is_empty() {
                header.columns = first.clone();
            }
            header.row = Some(name);
        }
        Ok(header)
    }

    fn shape(&mut self, of: Declared<'_>, known: &Records, at: &Location) -> Result<Shape, Error> {
        match of {
            Declared::One(ty) => Ok(Shape::One(ty)),
            Declared::List(ty) => Ok(Shape::List(ty)),
            Declared::Records(name) => {
                let (fields, _) = known.get(name).ok_or_else(|| {
                    at.error(
                        format!("record `{name}` is not declared here or in an earlier procedure"),
                        format!("add a line like `-- record: {name} = sku text, quantity i32`"),
                    )
                })?;
                self.records.push(name.to_owned());
                Ok(Shape::Records(fields.clone()))
            }
        }
    }

    fn add_parameter(&mut self, name: String, shape: Shape, at: &Location) -> Result<(), Error> {
        declaration::refuse_reserved(&name, at)?;
        declaration::make_room(&name, self.parameters.iter().map(|p| &p.name), at)?;
        self.parameters.push(Parameter { name, shape });
        Ok(())
    }

    fn add_orders(&mut self, from: &Annotations<'_>, signs: &mut Signs) -> Result<(), Error> {
        let Some((_, first)) = from.all(Key::Order).next() else {
            return Ok(());
        };
        if self.parameters.iter().any(|p| p.name == ORDER) {
            let cause = "`-- order:` makes a parameter named `order`, and `-- params:` has one";
            return Err(first.error(cause, "rename or remove the one in `-- params:`"));
        }
        let mut names = Vec::new();
        for (value, at) in from.all(Key::Order) {
            let (name, sql) = declaration::sides(value).ok_or_else(|| {
                let cause = format!("`{value}` is not a name and a sort order");
                at.error(cause, "write it like `-- order: newest = created_at DESC`")
            })?;
            declaration::make_room(name, names.iter(), at)?;
            names.push(declaration::checked_name(name, at)?);
            self.orders.push(order(sql, signs, at)?);
        }
        self.add_parameter(ORDER.to_owned(), Shape::Choice(names), first)
    }
}

fn declare_records(annotations: &Annotations<'_>, known: &mut Records) -> Result<(), Error> {
    let mut own = Records::new();
    for (value, at) in annotations.all(Key::Record) {
        let (name, fields) = declaration::sides(value).ok_or_else(|| {
            let cause = format!("`{value}` is not a name and its fields");
            at.error(
                cause,
                "write it like `-- record: Line = sku text, quantity i32`",
            )
        })?;
        let record = own.entry(declaration::type_name(name, at)?.to_owned());
        let (listed, _) = record.or_insert_with(|| (Vec::new(), at.clone()));
        declaration::fields(fields, listed, at)?;
    }
    for (name, (fields, at)) in own {
        match known.get(&name) {
            Some((others, there)) if *others != fields => {
                return Err(at.error(
                    format!("record `{name}` has other fields at {there}"),
                    "remove this to use that one, or name the records differently",
                ));
            }
            Some(_) => {}
            None => drop(known.insert(name, (fields, at))),
        }
    }
    Ok(())
}

/// It is pasted into statements, so it must be no more than a piece of one.
fn order(sql: &str, signs: &mut Signs, at: &Location) -> Result<String, Error> {
    let tokens = lexer::tokens(sql, at)?;
    let words: Vec<_> = tokens.iter().copied().filter(Token::is_sql).collect();
    statement::depths(&words, at)?;
    signs.note(&words, at);
    let is_stray = |token: &&Token<'_>| token.class == Class::Parameter || token.text == ";";
    let stray = words.iter().find(is_stray);
    let cause = match stray.or(words.first().filter(|first| first.is_among(&["ORDER"]))) {
        Some(token) => format!("a sort order cannot have `{}` in it", token.text),
        None if words.is_empty() => "this sort order is empty".to_owned(),
        None => {
            return Ok(String::from_iter(tokens.iter().map(Token::cleaned))
                .trim()
                .to_owned());
        }
    };
    Err(at.error(
        cause,
        "write only what follows ORDER BY, like `title, id DESC`",
    ))
}
