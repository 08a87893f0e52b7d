//! Values that will do wherever one must be, even in a `LIMIT`, to have a statement checked.

use casemate_procedures::{Procedure, Step};
use casemate_wire::database::{Kind, Shape, Value};

use crate::job::Argument;
use crate::render::{Scope, kinds, variables_of};

pub(crate) struct Sample {
    arguments: Vec<Argument>,
    variables: Vec<Value>,
}

impl Sample {
    pub(crate) fn new(procedure: &Procedure, order: usize) -> Self {
        let argument = |shape: &Shape| match shape {
            Shape::One(ty) => Argument::One(sample(ty.kind)),
            Shape::Choice(_) => Argument::Order(order),
            list => Argument::List(kinds(list).into_iter().map(sample).collect()),
        };
        let variables = procedure.steps.iter().flat_map(variables_of);
        Self {
            arguments: procedure
                .signature
                .parameters
                .iter()
                .map(|p| argument(&p.shape))
                .collect(),
            variables: variables.map(|field| sample(field.ty.kind)).collect(),
        }
    }

    pub(crate) fn scope(&self, step: &Step) -> Scope<'_> {
        Scope {
            arguments: &self.arguments,
            variables: &self.variables,
            item: step.each.map_or(&[], |list| self.arguments[list].values()),
            keeps_filters: true,
            ..Scope::default()
        }
    }
}

fn sample(kind: Kind) -> Value {
    match kind {
        Kind::I32 | Kind::I64 => Value::I64(1),
        Kind::F64 => Value::F64(1.0),
        Kind::Bool => Value::Bool(false),
        Kind::Timestamp => Value::Timestamp(0),
        Kind::Date => Value::Date(0),
        Kind::Uuid => Value::Uuid([0; 16]),
        Kind::Decimal => Value::Decimal("1".to_owned()),
        // These may be cast to anything, and only NULL survives every cast.
        Kind::Text | Kind::Bytes | Kind::Json => Value::Null,
    }
}
