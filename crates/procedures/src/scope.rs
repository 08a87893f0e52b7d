//! What each `:name` in a statement stands for.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use casemate_wire::database::{Field, Parameter, Shape};

use crate::lexer::{self, Class, Token};
use crate::statement::has;
use crate::{Error, Location, Part, Source, declaration};

/// What follows the parameter of an optional filter.
const UNLESS_NULL: [&str; 3] = ["IS", "NULL", "OR"];

/// The names that a procedure's statements can use, and those that they have.
pub(crate) struct Scope<'a> {
    pub(crate) parameters: &'a [Parameter],
    /// The place of the parameter that `-- merge:` names.
    pub(crate) key: Option<usize>,
    /// Those of earlier statements.
    pub(crate) variables: Vec<Field>,
    pub(crate) claims: Vec<String>,
    /// Places among the parameters.
    pub(crate) used: BTreeSet<usize>,
}

/// One `:name` among the words of its statement.
struct Mention<'a> {
    words: &'a [Token<'a>],
    place: usize,
    at: Location,
}

impl Scope<'_> {
    /// `words` are the `tokens` that are SQL, and `each` is the list that the statement runs for.
    pub(crate) fn parts(
        &mut self,
        tokens: &[Token<'_>],
        words: &[Token<'_>],
        each: Option<usize>,
        at: &Location,
    ) -> Result<Vec<Part>, Error> {
        let places: Vec<_> = (0..tokens.len()).filter(|&i| tokens[i].is_sql()).collect();
        let text = |tokens: &[Token<'_>]| String::from_iter(tokens.iter().map(Token::cleaned));
        let (mut parts, mut done, mut filter_ends) = (Vec::new(), 0, Vec::new());
        for (place, word) in words.iter().enumerate() {
            let (part, cut) = if word.class == Class::Parameter {
                let at = at.at(word.line);
                let mention = Mention { words, place, at };
                let (part, span) = self.resolve(&mention, each)?;
                if let Part::Filter(_) = part {
                    filter_ends.extend(mention.filter_end());
                }
                (part, places[*span.start()]..places[*span.end()] + 1)
            } else if filter_ends.pop_if(|end| *end == place).is_some() {
                (Part::FilterEnd, places[place]..places[place])
            } else {
                continue;
            };
            let mut before = text(&tokens[done..cut.start]);
            // `LIMIT:most` must not become the one word `LIMIT$1`.
            if before.ends_with(lexer::is_word) {
                before.push(' ');
            }
            parts.extend((!before.is_empty()).then_some(Part::Sql(before)));
            parts.push(part);
            done = cut.end;
        }
        parts.extend((done < tokens.len()).then(|| Part::Sql(text(&tokens[done..]))));
        Ok(parts)
    }

    /// The part, and the words that it replaces.
    fn resolve(
        &mut self,
        mention: &Mention<'_>,
        each: Option<usize>,
    ) -> Result<(Part, RangeInclusive<usize>), Error> {
        let (at, alone) = (&mention.at, mention.place..=mention.place);
        let whole = &mention.words[mention.place].text[1..];
        let (name, field) = match whole.split_once('.') {
            Some((name, field)) => (name, Some(field)),
            None => (whole, None),
        };
        let place = self.parameters.iter().position(|p| p.name == name);
        let shape = place.map(|place| &self.parameters[place].shape);
        if field.is_some() && !matches!(shape, Some(Shape::Records(_))) {
            return Err(at.error(
                format!("`:{whole}` names a field, and `{name}` is not a list of records"),
                format!("write `:{name}`, or declare it like `-- params: {name} Line[]`"),
            ));
        }
        let Some((parameter, shape)) = place.zip(shape) else {
            return Ok((Part::Value(self.undeclared(name, mention)?), alone));
        };
        self.used.insert(parameter);
        let part = match (shape, mention.membership()) {
            (Shape::List(_), _) if each == place => Part::Value(Source::Item(0)),
            (Shape::Records(fields), _) if each == place => {
                Part::Value(item(name, field, fields, at)?)
            }
            (Shape::Records(_), _) => {
                return Err(at.error(
                    format!("`{name}` is a list of records, and this statement runs only once"),
                    format!("put `-- each: {name}` above the statement"),
                ));
            }
            (Shape::List(ty), Some(_)) if ty.nullable => {
                return Err(at.error(
                    format!("the items of `{name}` can be NULL, which IN never matches"),
                    format!("declare it as `{}[]`", ty.kind),
                ));
            }
            (Shape::List(_), None) => {
                return Err(at.error(
                    format!("`{name}` is a list, and is used here as one value"),
                    format!("write exactly `IN (:{name})`, or put `-- each: {name}` above"),
                ));
            }
            (Shape::Choice(_), _) => mention.order()?,
            (Shape::One(ty), _) if ty.nullable && mention.filter_end().is_some() => {
                let span = mention.place..=mention.place + UNLESS_NULL.len();
                return Ok((Part::Filter(parameter), span));
            }
            (_, Some((is_negated, span)))
                if matches!(shape, Shape::List(_)) || self.key == place =>
            {
                let part = Part::In {
                    parameter,
                    is_negated,
                };
                return Ok((part, span));
            }
            _ => {
                mention.refuse_sorting_by_value()?;
                Part::Value(Source::Parameter(parameter))
            }
        };
        Ok((part, alone))
    }

    /// A name that is not a parameter's.
    fn undeclared(&mut self, name: &str, mention: &Mention<'_>) -> Result<Source, Error> {
        if name == "current_timestamp" {
            return Ok(Source::Now);
        }
        if let Some(claim) = name.strip_prefix("current_") {
            let known = self.claims.iter().position(|known| known == claim);
            if known.is_none() {
                self.claims
                    .push(declaration::checked_name(claim, &mention.at)?);
            }
            return Ok(Source::Claim(known.unwrap_or(self.claims.len() - 1)));
        }
        let place = self.variables.iter().position(|field| field.name == name);
        place.map(Source::Variable).ok_or_else(|| {
            let help = match name == "order" && mention.is_sort_term() {
                true => "add a line like `-- order: newest = id DESC` for each order".to_owned(),
                false => format!(
                    "add it with its type, like `-- params: {name} i64`, \
                     or with `-- let:` above an earlier statement"
                ),
            };
            mention.at.error(format!("`:{name}` is not declared"), help)
        })
    }
}

fn item(list: &str, field: Option<&str>, fields: &[Field], at: &Location) -> Result<Source, Error> {
    let place = fields.iter().position(|f| Some(f.name.as_str()) == field);
    place.map(Source::Item).ok_or_else(|| {
        let cause = match field {
            Some(field) => format!("the records of `{list}` have no field `{field}`"),
            None => format!("`:{list}` is a whole record"),
        };
        let names = fields.iter().map(|f| format!("`:{list}.{}`", f.name));
        at.error(cause, format!("use {}", Vec::from_iter(names).join(", ")))
    })
}

impl Mention<'_> {
    fn follows(&self, phrase: &[&str]) -> bool {
        let start = self.place.checked_sub(phrase.len());
        start.is_some_and(|start| has(self.words, start, phrase))
    }

    /// If it is alone in `IN (...)`: whether NOT comes first, and all those words.
    fn membership(&self) -> Option<(bool, RangeInclusive<usize>)> {
        let is_member = self.follows(&["IN", "("]) && has(self.words, self.place + 1, &[")"]);
        let is_negated = self.follows(&["NOT", "IN", "("]);
        let before = 2 + usize::from(is_negated);
        is_member.then(|| (is_negated, self.place - before..=self.place + 1))
    }

    /// If it begins a whole condition `(:name IS NULL OR ...)`: the place of the last parenthesis.
    fn filter_end(&self) -> Option<usize> {
        let is_condition = self.follows(&["WHERE", "("]) || self.follows(&["AND", "("]);
        if !is_condition || !has(self.words, self.place + 1, &UNLESS_NULL) {
            return None;
        }
        let mut depth = 0;
        for (place, word) in self.words.iter().enumerate().skip(self.place) {
            match (word.text, depth) {
                ("(", _) => depth += 1,
                // It is a row of values.
                (",", 0) => break,
                (")", 0) => {
                    let next = self.words.get(place + 1);
                    let is_operand =
                        next.is_some_and(|n| n.class == Class::Symbol && n.text != ")");
                    return (!is_operand).then_some(place);
                }
                (")", _) => depth -= 1,
                _ => {}
            }
        }
        None
    }

    /// Whether it begins one of the terms of an ORDER BY.
    fn is_sort_term(&self) -> bool {
        if !self.follows(&[","]) {
            return self.follows(&["ORDER", "BY"]);
        }
        let mut depth = 0;
        for (place, word) in self.words[..self.place].iter().enumerate().rev() {
            match word.text {
                ")" | "]" => depth += 1,
                "(" | "[" if depth == 0 => break,
                "(" | "[" => depth -= 1,
                _ if depth > 0 => {}
                _ if word.is_among(&["LIMIT", "RETURNING", "SET", "UPDATE", "SELECT"]) => break,
                _ if has(self.words, place, &["ORDER", "BY"]) => return true,
                _ => {}
            }
        }
        false
    }

    fn order(&self) -> Result<Part, Error> {
        let next = self.words.get(self.place + 1);
        let (cause, help) = if !self.is_sort_term() {
            ("`:order` must follow ORDER BY", "write `ORDER BY :order`")
        } else if next.is_some_and(|next| next.is_among(&["ASC", "DESC", "NULLS", "COLLATE"])) {
            (
                "`:order` stands for whole terms, with their directions",
                "move what follows it into the `-- order:` lines",
            )
        } else {
            return Ok(Part::Order);
        };
        Err(self.at.error(cause, help))
    }

    /// An engine takes `ORDER BY :column` for a constant, and does not sort.
    fn refuse_sorting_by_value(&self) -> Result<(), Error> {
        let ends = |next: &Token<'_>| next.is_among(&["ASC", "DESC", "LIMIT", ",", ")"]);
        if self.follows(&["ORDER", "BY"]) && self.words.get(self.place + 1).is_none_or(ends) {
            return Err(self.at.error(
                "a parameter is a value, and cannot name a column to sort by",
                "add lines like `-- order: newest = id DESC`, and write `ORDER BY :order`",
            ));
        }
        Ok(())
    }
}
