//! Matches the signature that a service was built with to the procedure as it is now, by name.

use std::cell::Cell;
use std::mem;
use std::time::Duration;
use std::vec::IntoIter;

use casemate_backend::is_well_formed;
use casemate_procedures::check_compatible;
use casemate_wire::database::{
    Failure, Field, MAX_ITEMS, MAX_VALUES, Shape, Signature, Type, Value,
};

use crate::job::Argument;

pub(crate) struct Binding {
    /// For each of the service's parameters, its place among the procedure's.
    parameters: Vec<(usize, Layout)>,
    /// For each of the procedure's parameters, what it is if the service does not know it.
    defaults: Vec<Argument>,
    /// For each of the service's columns, its place among the procedure's. No place comes twice.
    pub(crate) columns: Vec<usize>,
    column_count: usize,
    /// How long its last read took.
    pub(crate) last_read: Cell<Duration>,
}

/// How the service sends one argument.
enum Layout {
    One(Type),
    /// For each value of an item, its place among the `width` that the procedure's items have.
    List {
        fields: Vec<(usize, Type)>,
        width: usize,
    },
    /// For each of the service's sort orders, its place among the procedure's.
    Choice(Vec<usize>),
}

const FITS: &str = "the signatures are compatible";

impl Binding {
    /// The error says what differs.
    pub(crate) fn new(service: &Signature, procedure: &Signature) -> Result<Self, String> {
        check_compatible(service, procedure)?;
        let ours = &procedure.parameters;
        let parameters = service.parameters.iter().map(|theirs| {
            let place = ours
                .iter()
                .position(|our| our.name == theirs.name)
                .expect(FITS);
            (place, Layout::new(&theirs.shape, &ours[place].shape))
        });
        let defaults = ours.iter().map(|parameter| match parameter.shape {
            Shape::Choice(_) => Argument::Order(0),
            _ => Argument::One(Value::Null),
        });
        Ok(Self {
            parameters: parameters.collect(),
            defaults: defaults.collect(),
            columns: service
                .columns
                .iter()
                .map(|field| place(field, &procedure.columns))
                .collect(),
            column_count: procedure.columns.len(),
            last_read: Cell::default(),
        })
    }

    /// From the service's order to the procedure's.
    pub(crate) fn arguments(&self, sent: Vec<Value>) -> Result<Vec<Argument>, Failure> {
        let (mut sent, mut room) = (sent.into_iter(), MAX_VALUES);
        let mut arguments = self.defaults.clone();
        for (place, layout) in &self.parameters {
            arguments[*place] = layout.read(&mut sent, &mut room)?;
        }
        match sent.len() {
            0 => Ok(arguments),
            _ => Err(Failure::BadArgument),
        }
    }

    /// From the procedure's columns to the service's.
    pub(crate) fn rows(&self, mut values: Vec<Value>) -> Vec<Value> {
        if self.columns.iter().copied().eq(0..self.column_count) {
            return values;
        }
        let mut rows = Vec::new();
        for row in values.chunks_mut(self.column_count) {
            let take = |&place: &usize| mem::replace(&mut row[place], Value::Null);
            rows.extend(self.columns.iter().map(take));
        }
        rows
    }
}

impl Layout {
    fn new(theirs: &Shape, ours: &Shape) -> Self {
        match (theirs, ours) {
            (Shape::One(ty), _) => Self::One(*ty),
            (Shape::List(ty), _) => Self::List {
                fields: vec![(0, *ty)],
                width: 1,
            },
            (Shape::Records(theirs), Shape::Records(ours)) => Self::List {
                fields: theirs
                    .iter()
                    .map(|field| (place(field, ours), field.ty))
                    .collect(),
                width: ours.len(),
            },
            (Shape::Choice(theirs), Shape::Choice(ours)) => {
                let place = |name| ours.iter().position(|our| our == name).expect(FITS);
                Self::Choice(theirs.iter().map(place).collect())
            }
            _ => unreachable!("{FITS}"),
        }
    }

    /// `room` is how many more values the call's lists may hold, those that it omits included.
    fn read(&self, sent: &mut IntoIter<Value>, room: &mut usize) -> Result<Argument, Failure> {
        match self {
            Self::One(ty) => value(sent, *ty).map(Argument::One),
            Self::Choice(places) => match places.get(number(sent)?) {
                Some(&place) => Ok(Argument::Order(place)),
                None => Err(Failure::BadArgument),
            },
            Self::List { fields, width } => {
                let count = number(sent)?;
                if count > MAX_ITEMS || count * width > *room {
                    return Err(Failure::BadArgument);
                }
                *room -= count * width;
                let mut values = vec![Value::Null; count * width];
                for item in values.chunks_mut(*width) {
                    for &(place, ty) in fields {
                        item[place] = value(sent, ty)?;
                    }
                }
                Ok(Argument::List(values))
            }
        }
    }
}

fn value(sent: &mut IntoIter<Value>, ty: Type) -> Result<Value, Failure> {
    let fits = |value: &Value| ty.admits(value) && is_well_formed(value);
    sent.next().filter(fits).ok_or(Failure::BadArgument)
}

fn number(sent: &mut IntoIter<Value>) -> Result<usize, Failure> {
    match sent.next() {
        Some(Value::I64(number)) => number.try_into().map_err(|_| Failure::BadArgument),
        _ => Err(Failure::BadArgument),
    }
}

fn place(field: &Field, among: &[Field]) -> usize {
    among
        .iter()
        .position(|other| other.name == field.name)
        .expect(FITS)
}
