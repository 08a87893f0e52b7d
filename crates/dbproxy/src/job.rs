//! A call that was admitted.

use std::rc::Rc;
use std::time::UNIX_EPOCH;

use casemate_wire::RequestId;
use casemate_wire::database::{CallId, Cost, Value};
use tokio::time::Instant;

use crate::binding::Binding;
use crate::catalog::Entry;
use crate::identity::Identity;
use crate::render::Scope;

pub(crate) struct Job {
    pub(crate) id: CallId,
    /// For the log, on the service's word. Absent for work that no client asked for.
    pub(crate) request: Option<RequestId>,
    pub(crate) entry: Rc<Entry>,
    pub(crate) binding: Rc<Binding>,
    /// In the procedure's order.
    pub(crate) arguments: Vec<Argument>,
    /// Only if the procedure has a use for one.
    pub(crate) identity: Option<Rc<Identity>>,
    /// For `:current_timestamp`.
    pub(crate) time: Value,
    pub(crate) arrived: Instant,
    pub(crate) deadline: Instant,
    pub(crate) cost: Cost,
    /// It has run with others, and that did not go well.
    pub(crate) runs_alone: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Argument {
    One(Value),
    /// The items, or each record's fields in the procedure's order.
    List(Vec<Value>),
    /// A place among the procedure's sort orders.
    Order(usize),
}

/// The time of day, as a `timestamp`.
pub(crate) fn current_time() -> Value {
    let since = UNIX_EPOCH.elapsed().unwrap_or_default();
    Value::Timestamp(since.as_micros() as i64)
}

impl Job {
    pub(crate) fn size(&self) -> usize {
        let values = self.arguments.iter().flat_map(Argument::values);
        self.arguments.len() * size_of::<Argument>() + values.map(Value::size).sum::<usize>()
    }

    /// For its first step.
    pub(crate) fn scope(&self) -> Scope<'_> {
        Scope {
            arguments: &self.arguments,
            identity: self.identity.as_deref(),
            time: Some(&self.time),
            ..Scope::default()
        }
    }
}

impl Argument {
    pub(crate) fn values(&self) -> &[Value] {
        match self {
            Self::One(value) => std::slice::from_ref(value),
            Self::List(values) => values,
            Self::Order(_) => &[],
        }
    }

    pub(crate) fn order(&self) -> Option<usize> {
        match self {
            Self::Order(order) => Some(*order),
            _ => None,
        }
    }
}
