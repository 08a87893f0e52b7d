//! Spells a procedure's statements for the engine, and lines up their arguments.
//!
//! The text is the site owner's, from the launcher. A caller chooses only among its sort orders,
//! how many placeholders a list gets, and which optional filters are left out.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;

use casemate_backend::{Argument as Bound, Limits, Query, Slot, Statement};
use casemate_procedures::{Gives, Part, Procedure, Source, Step};
use casemate_wire::database::{Engine, Failure, Field, Kind, Shape, Value};

use crate::catalog::Entry;
use crate::identity::Identity;
use crate::job::Argument;

/// The most placeholders in one statement, which is all that SQLite allows.
const MAX_SLOTS: usize = 32_766;

/// The most spellings of one procedure's statements that are kept.
const MAX_TEXTS: usize = 128;

/// The values that one run of a step can name.
#[derive(Clone, Copy, Default)]
pub(crate) struct Scope<'a> {
    pub(crate) arguments: &'a [Argument],
    pub(crate) identity: Option<&'a Identity>,
    pub(crate) variables: &'a [Value],
    /// The item, or the record's fields, that the step runs for.
    pub(crate) item: &'a [Value],
    /// For a merged statement: these stand in for the key among `arguments`.
    pub(crate) keys: Option<&'a [&'a Value]>,
    /// For `:current_timestamp`.
    pub(crate) time: Option<&'a Value>,
    /// Even those whose parameter is NULL, so that a check sees all of the statement.
    pub(crate) keeps_filters: bool,
}

pub(crate) struct Texts {
    pub(crate) engine: Engine,
    /// For each of the procedure's claims, its place in an identity, and its type.
    claims: Vec<(usize, Kind)>,
    variables: Vec<Kind>,
    spelt: RefCell<HashMap<Spelling, Arc<Statement>>>,
}

/// All that a statement's text depends on.
#[derive(PartialEq, Eq, Hash)]
struct Spelling {
    step: usize,
    order: usize,
    /// For each `IN`.
    widths: Vec<Width>,
    /// The parameters whose optional filters are left out. With `NULL IS NULL OR` before it, or its
    /// placeholder, a condition could use no index.
    absent: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Width {
    Placeholders(usize),
    Array,
}

impl Entry {
    pub(crate) fn query<'a>(
        &self,
        step: usize,
        scope: &Scope<'a>,
        limits: Limits,
    ) -> Result<Query<'a>, Failure> {
        let (texts, parts) = (&self.texts, &self.procedure.steps[step].parts);
        let absent = parts.iter().filter_map(|part| match *part {
            Part::Filter(parameter) if !scope.keeps_filters => {
                (scope.arguments[parameter].values() == [Value::Null]).then_some(parameter)
            }
            _ => None,
        });
        let mut spelling = Spelling {
            step,
            order: 0,
            widths: Vec::new(),
            absent: absent.collect(),
        };
        let mut arguments = Vec::new();
        for (place, part) in kept(parts, &spelling.absent).enumerate() {
            let earlier = || kept(parts, &spelling.absent).take(place);
            match *part {
                Part::Sql(_) | Part::Filter(_) | Part::FilterEnd => {}
                Part::Order => {
                    spelling.order = scope
                        .arguments
                        .iter()
                        .find_map(Argument::order)
                        .unwrap_or(0)
                }
                Part::Value(_) if texts.earlier_use(earlier(), part).is_some() => {}
                Part::Value(source) => arguments.push(Bound::One(texts.value(source, scope))),
                Part::In { parameter, .. } => {
                    let is_key = self
                        .procedure
                        .merge
                        .is_some_and(|merge| merge.parameter == parameter);
                    let items = match scope.keys.filter(|_| is_key) {
                        Some(keys) => keys.to_vec(),
                        None => scope.arguments[parameter].values().iter().collect(),
                    };
                    spelling.widths.push(texts.bind_list(items, &mut arguments));
                }
            }
            if arguments.len() > MAX_SLOTS {
                return Err(Failure::TooLarge);
            }
        }
        let mut spelt = texts.spelt.borrow_mut();
        if spelt.len() == MAX_TEXTS && !spelt.contains_key(&spelling) {
            spelt.clear();
        }
        let spell = |spelling: &Spelling| Arc::new(texts.spell(&self.procedure, spelling));
        let statement = spelt.entry(spelling).or_insert_with_key(spell).clone();
        Ok(Query {
            statement,
            arguments,
            limits,
        })
    }
}

impl Texts {
    pub(crate) fn new(engine: Engine, procedure: &Procedure, claims: Vec<(usize, Kind)>) -> Self {
        let variables = procedure.steps.iter().flat_map(variables_of);
        Self {
            engine,
            claims,
            variables: variables.map(|field| field.ty.kind).collect(),
            spelt: RefCell::default(),
        }
    }

    fn value<'a>(&self, source: Source, scope: &Scope<'a>) -> &'a Value {
        match source {
            Source::Parameter(place) => &scope.arguments[place].values()[0],
            Source::Item(place) => &scope.item[place],
            Source::Variable(place) => &scope.variables[place],
            Source::Now => scope.time.unwrap_or(&Value::Null),
            Source::Claim(place) => (scope.identity).map_or(&Value::Null, |identity| {
                &identity.values[self.claims[place].0]
            }),
        }
    }

    /// PostgreSQL takes two expressions for the same, as `GROUP BY` needs, only if their
    /// placeholders are.
    fn earlier_use<'a>(
        &self,
        mut earlier: impl Iterator<Item = &'a Part>,
        part: &Part,
    ) -> Option<usize> {
        (self.engine == Engine::Postgres).then(|| earlier.position(|other| other == part))?
    }

    fn bind_list<'a>(&self, items: Vec<&'a Value>, arguments: &mut Vec<Bound<'a>>) -> Width {
        // PostgreSQL would plan anew for each array of one.
        if self.engine == Engine::Postgres && items.len() != 1 {
            arguments.push(Bound::Array(items));
            return Width::Array;
        }
        let Some(&smallest) = items.iter().min_by_key(|item| item.size()) else {
            return Width::Placeholders(0);
        };
        // Padded, so that few statements need preparing. A repeated item changes no result, and
        // the smallest at most doubles the bytes.
        let width = items.len().next_power_of_two();
        let padded = items.into_iter().chain(std::iter::repeat(smallest));
        arguments.extend(padded.take(width).map(Bound::One));
        Width::Placeholders(width)
    }

    fn spell(&self, procedure: &Procedure, spelling: &Spelling) -> Statement {
        let step = &procedure.steps[spelling.step];
        let (mut sql, mut slots, mut widths) = (String::new(), Vec::new(), spelling.widths.iter());
        // For each part, how many slots there were after it.
        let mut numbers = Vec::new();
        let parts = || kept(&step.parts, &spelling.absent);
        for (place, part) in parts().enumerate() {
            match *part {
                Part::Sql(ref text) => sql += text,
                Part::Filter(parameter) if spelling.absent.contains(&parameter) => sql += "1 = 1",
                Part::Filter(_) | Part::FilterEnd => {}
                Part::Order => sql += &procedure.orders[spelling.order],
                Part::Value(source) => match self.earlier_use(parts().take(place), part) {
                    Some(earlier) => self.mark(&mut sql, numbers[earlier]),
                    None => {
                        slots.push(Slot {
                            kind: self.kind(procedure, step, source),
                            is_array: false,
                        });
                        self.mark(&mut sql, slots.len());
                    }
                },
                Part::In {
                    parameter,
                    is_negated,
                } => {
                    let kind = self.kind(procedure, step, Source::Parameter(parameter));
                    let width = *widths.next().expect("each list has a width");
                    self.spell_list(&mut sql, &mut slots, kind, width, is_negated);
                }
            }
            numbers.push(slots.len());
        }
        let columns = match step.gives {
            Gives::Result { .. } => &procedure.signature.columns,
            _ => variables_of(step),
        };
        Statement {
            sql: sql.into(),
            slots,
            columns: columns.to_vec(),
            writes: step.writes,
        }
    }

    fn spell_list(
        &self,
        sql: &mut String,
        slots: &mut Vec<Slot>,
        kind: Kind,
        width: Width,
        is_negated: bool,
    ) {
        *sql += match (width, is_negated) {
            (Width::Array, false) => " = ANY(",
            (Width::Array, true) => " <> ALL(",
            (_, false) => " IN (",
            (_, true) => " NOT IN (",
        };
        let count = match width {
            Width::Placeholders(count) => count,
            Width::Array => 1,
        };
        for nth in 0..count {
            slots.push(Slot {
                kind,
                is_array: width == Width::Array,
            });
            *sql += if nth > 0 { "," } else { "" };
            self.mark(sql, slots.len());
        }
        // Only SQLite takes `IN ()`.
        if count == 0 && self.engine == Engine::Mysql {
            *sql += "SELECT NULL FROM DUAL WHERE FALSE";
        }
        sql.push(')');
    }

    /// sqlx looks up each of SQLite's numbered placeholders in a list, which would be quadratic.
    fn mark(&self, sql: &mut String, number: usize) {
        match self.engine {
            Engine::Postgres => _ = write!(sql, "${number}"),
            Engine::Sqlite | Engine::Mysql => sql.push('?'),
        }
    }

    fn kind(&self, procedure: &Procedure, step: &Step, source: Source) -> Kind {
        let of_parameter =
            |place: usize, field| kinds(&procedure.signature.parameters[place].shape)[field];
        match source {
            Source::Parameter(place) => of_parameter(place, 0),
            Source::Item(field) => {
                of_parameter(step.each.expect("only such a step has items"), field)
            }
            Source::Variable(place) => self.variables[place],
            Source::Claim(place) => self.claims[place].1,
            Source::Now => Kind::Timestamp,
        }
    }
}

/// All but what is inside the filters of the `absent` parameters.
fn kept<'a>(parts: &'a [Part], absent: &[usize]) -> impl Iterator<Item = &'a Part> {
    let mut depth = 0;
    parts.iter().filter(move |part| {
        let is_kept = depth == 0;
        match part {
            Part::Filter(parameter) if !is_kept || absent.contains(parameter) => depth += 1,
            Part::FilterEnd if !is_kept => depth -= 1,
            _ => {}
        }
        is_kept
    })
}

pub(crate) fn variables_of(step: &Step) -> &[Field] {
    match &step.gives {
        Gives::Variables(fields) => fields,
        _ => &[],
    }
}

/// Of a value, an item or a record's fields.
pub(crate) fn kinds(shape: &Shape) -> Vec<Kind> {
    match shape {
        Shape::One(ty) | Shape::List(ty) => vec![ty.kind],
        Shape::Records(fields) => fields.iter().map(|field| field.ty.kind).collect(),
        Shape::Choice(_) => Vec::new(),
    }
}
