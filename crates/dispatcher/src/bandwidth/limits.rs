//! What a dispatcher is told of bandwidth. Every rate is in bytes a second, and none is zero.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bandwidth {
    /// For all the listener's responses together.
    pub total: Option<u64>,
    pub routes: Vec<RouteBandwidth>,
    /// Every class, by [`Context::class`](casemate_wire::Context::class).
    pub classes: Vec<ClassBandwidth>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RouteBandwidth {
    /// Each parses. With none, it covers every request.
    pub routes: Vec<String>,
    pub limit: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClassBandwidth {
    pub name: String,
    /// Higher goes first.
    pub priority: i16,
    pub limit: Option<u64>,
    /// Out of the total. With no total, it means nothing.
    pub reserved: Option<u64>,
}

/// What a limit is for. A reload keeps a limit if it keeps this.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Subject {
    /// In order.
    Routes(Vec<String>),
    Class(String),
    Listener,
}

impl Bandwidth {
    /// Each limit, in the order in which bytes pass them. No subject comes twice.
    pub(super) fn subjects(&self) -> Vec<(Subject, u64)> {
        let mut subjects: Vec<(Subject, u64)> = Vec::new();
        for rule in &self.routes {
            let mut routes = rule.routes.clone();
            routes.sort();
            let subject = Subject::Routes(routes);
            match subjects.iter_mut().find(|(own, _)| *own == subject) {
                Some((_, limit)) => *limit = rule.limit.min(*limit),
                None => subjects.push((subject, rule.limit)),
            }
        }
        for class in &self.classes {
            subjects.extend((class.limit).map(|limit| (Subject::Class(class.name.clone()), limit)));
        }
        subjects.extend(self.total.map(|total| (Subject::Listener, total)));
        subjects
    }
}
