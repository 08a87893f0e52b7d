//! The statements of one call, and the check of its identity.

use std::pin::pin;

use casemate_backend::{Connection, Fault, Limits, Rows};
use casemate_procedures::{Gives, Location};
use casemate_wire::database::{BadIdentity, Cardinality, Failure, Output, Shape, Value};
use tokio::time::Instant;

use super::Worker;
use super::watch::Watch;
use crate::catalog::Entry;
use crate::identity::Identity;
use crate::job::{Job, current_time};
use crate::render::Scope;

/// A fault, and the statement that it came from, if it came from one.
pub(super) struct Mishap<'a> {
    pub(super) fault: Fault,
    pub(super) at: Option<&'a Location>,
}

impl<F: Into<Fault>> From<F> for Mishap<'_> {
    fn from(fault: F) -> Self {
        Self {
            fault: fault.into(),
            at: None,
        }
    }
}

impl<'a, C: Connection> Worker<'a, C> {
    /// Runs all of a call's statements, in whatever transaction is open.
    pub(super) async fn run_steps<'e>(
        &mut self,
        entry: &'e Entry,
        job: &Job,
        watch: Watch<'_>,
    ) -> Result<Output, Mishap<'e>> {
        let (mut variables, mut result) = (Vec::new(), Rows::default());
        let mut room = self.limits(entry);
        for (place, step) in entry.procedure.steps.iter().enumerate() {
            let located = |fault| Mishap {
                fault,
                at: Some(&step.location),
            };
            for item in items(job, step.each) {
                let limits = match step.gives {
                    Gives::Result { .. } => room,
                    Gives::Nothing => Limits {
                        rows: self.shared.limits.rows,
                        ..room
                    },
                    Gives::OneRow | Gives::Variables(_) => Limits { rows: 1, ..room },
                };
                let scope = Scope {
                    variables: &variables,
                    item,
                    ..job.scope()
                };
                let rows = self
                    .run_statement(entry, place, &scope, limits, watch)
                    .await;
                let mut rows = check_count(entry, &step.gives, rows).map_err(located)?;
                match step.gives {
                    Gives::Variables(_) => variables.append(&mut rows.values),
                    Gives::Result { .. } if step.each.is_none() => result = rows,
                    Gives::Result { .. } => {
                        room.rows -= if rows.values.is_empty() {
                            0
                        } else {
                            rows.count as usize
                        };
                        room.bytes -= rows.values.iter().map(Value::size).sum::<usize>();
                        result.count += rows.count;
                        result.values.append(&mut rows.values);
                    }
                    Gives::Nothing | Gives::OneRow => {}
                }
            }
        }
        Ok(output(job, result))
    }

    pub(super) async fn run_statement(
        &mut self,
        entry: &Entry,
        step: usize,
        scope: &Scope<'_>,
        limits: Limits,
        watch: Watch<'_>,
    ) -> Result<Rows, Fault> {
        watch.check(Instant::now())?;
        let query = entry.query(step, scope, limits)?;
        match self.connection.run(&query, pin!(watch.stop())).await {
            Err(fault) if fault.failure == Failure::Cancelled => {
                Err(match watch.check(Instant::now()) {
                    Ok(()) | Err(Failure::Timeout) => {
                        Fault::new(Failure::Timeout, Failure::Timeout)
                    }
                    Err(failure) => failure.into(),
                })
            }
            result => result,
        }
    }

    /// For a call's result.
    pub(super) fn limits(&self, entry: &Entry) -> Limits {
        let rows = match entry.procedure.signature.cardinality {
            Cardinality::One | Cardinality::Opt => 1,
            Cardinality::Many | Cardinality::Count => self.shared.limits.rows,
        };
        Limits {
            rows,
            bytes: self.shared.limits.bytes,
        }
    }

    /// Refuses a token that has been revoked. It fails closed: a check that fails, fails the call.
    ///
    /// An answer from inside a transaction may rest on writes that are then rolled back, so it is
    /// not remembered.
    pub(super) async fn vet(
        &mut self,
        identity: Option<&Identity>,
        watch: Watch<'_>,
        is_in_transaction: bool,
    ) -> Result<(), Mishap<'a>> {
        let (Some(identity), Some((check, lasts))) = (identity, &self.shared.catalog.revocation)
        else {
            return Ok(());
        };
        let asked = Instant::now();
        let is_live = match identity.verdict.get() {
            Some((is_live, until)) if asked < until => is_live,
            _ => {
                let time = current_time();
                let scope = Scope {
                    time: Some(&time),
                    identity: Some(identity),
                    ..Scope::default()
                };
                let rows = self
                    .run_statement(check, 0, &scope, self.limits(check), watch)
                    .await;
                let at = Some(&check.procedure.location);
                let is_live = rows.map_err(|fault| Mishap { fault, at })?.count == 1;
                if !is_in_transaction {
                    identity.verdict.set(Some((is_live, asked + *lasts)));
                }
                is_live
            }
        };
        is_live
            .then_some(())
            .ok_or(Failure::Identity(BadIdentity::Revoked).into())
    }
}

/// A step that is not for each item of a list runs once, for an item with nothing in it.
fn items(job: &Job, list: Option<usize>) -> impl Iterator<Item = &[Value]> {
    let of_list = list.map(|list| {
        let width = match &job.entry.procedure.signature.parameters[list].shape {
            Shape::Records(fields) => fields.len(),
            _ => 1,
        };
        job.arguments[list].values().chunks(width)
    });
    of_list
        .into_iter()
        .flatten()
        .chain(list.is_none().then_some(&[][..]))
}

/// Holds a statement to the number of rows that its annotations promise.
pub(super) fn check_count(
    entry: &Entry,
    gives: &Gives,
    rows: Result<Rows, Fault>,
) -> Result<Rows, Fault> {
    let (least, most) = match (gives, entry.procedure.signature.cardinality) {
        (Gives::Nothing, _)
        | (Gives::Result { expects_one: false }, Cardinality::Many | Cardinality::Count) => {
            (0, u64::MAX)
        }
        (Gives::Result { expects_one: false }, Cardinality::Opt) => (0, 1),
        _ => (1, 1),
    };
    match rows {
        Ok(rows) if rows.count < least => Err(Failure::NoRow.into()),
        Ok(rows) if rows.count > most => Err(Failure::ManyRows.into()),
        Err(fault) if fault.failure == Failure::ManyRows && most > 1 => {
            Err(Failure::TooLarge.into())
        }
        other => other,
    }
}

pub(super) fn output(job: &Job, rows: Rows) -> Output {
    match job.entry.procedure.signature.cardinality {
        Cardinality::Count => Output::Count(rows.count),
        _ => Output::Rows(job.binding.rows(rows.values)),
    }
}
