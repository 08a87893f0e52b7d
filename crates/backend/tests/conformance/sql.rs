//! A statement with its arguments, for any engine.

use std::sync::Arc;

use casemate_backend::{Argument, Limits, Query, Slot, Statement};
use casemate_wire::database::{Engine, Field, Kind, Type, Value};

#[derive(Clone, Debug)]
pub(crate) struct Sql {
    /// Its placeholders are `?`.
    statement: Statement,
    arguments: Vec<Value>,
    limits: Limits,
}

impl Sql {
    pub(crate) fn read(text: &str) -> Self {
        let statement = Statement {
            sql: text.into(),
            slots: vec![],
            columns: vec![],
            writes: false,
        };
        let limits = Limits {
            rows: usize::MAX,
            bytes: usize::MAX,
        };
        Self {
            statement,
            arguments: vec![],
            limits,
        }
    }

    pub(crate) fn write(text: &str) -> Self {
        let mut sql = Self::read(text);
        sql.statement.writes = true;
        sql
    }

    pub(crate) fn bind(mut self, kind: Kind, value: Value) -> Self {
        self.statement.slots.push(Slot {
            kind,
            is_array: false,
        });
        self.arguments.push(value);
        self
    }

    pub(crate) fn column(self, name: &str, kind: Kind) -> Self {
        self.field(
            name,
            Type {
                kind,
                nullable: false,
            },
        )
    }

    pub(crate) fn nullable(self, name: &str, kind: Kind) -> Self {
        self.field(
            name,
            Type {
                kind,
                nullable: true,
            },
        )
    }

    pub(crate) fn within(self, rows: usize, bytes: usize) -> Self {
        Self {
            limits: Limits { rows, bytes },
            ..self
        }
    }

    pub(crate) fn query(&self, engine: Engine) -> Query<'_> {
        let mut statement = self.statement.clone();
        if engine == Engine::Postgres {
            for number in 1..=statement.slots.len() {
                statement.sql = statement.sql.replacen('?', &format!("${number}"), 1).into();
            }
        }
        let arguments = self.arguments.iter().map(Argument::One).collect();
        Query {
            statement: Arc::new(statement),
            arguments,
            limits: self.limits,
        }
    }

    fn field(mut self, name: &str, ty: Type) -> Self {
        self.statement.columns.push(Field {
            name: name.into(),
            ty,
        });
        self
    }
}
