//! Which granted procedures let their caller reach rows that are not a signed-in user's.
//!
//! It sees only where a statement names the user or a claim, and not what it does with that.

use casemate_config::{Database, Grant, Scheme};
use casemate_procedures::{Procedure, Step};
use casemate_wire::identity::{ISSUED_AT, TOKEN_ID, USER};

use crate::site::Sql;

/// `grant` is on `database`. Each goes on from the grant's name.
pub(super) fn gaps(database: &Database, sql: &Sql, grant: &Grant) -> Vec<&'static str> {
    if database.url.scheme == Scheme::Remote {
        // This host's copy of the SQL is not what runs.
        return vec!["may not be bound to a user: audit the database's machine"];
    }
    let Some(procedure) = sql.find(&grant.procedure) else {
        return Vec::new();
    };
    let steps = procedure.steps.iter();
    let bindings: Vec<_> = steps.filter_map(|step| binding(procedure, step)).collect();
    if bindings.iter().all(|own| *own == Binding::Nothing) {
        return vec!["is not bound to a user"];
    }
    let mut gaps = Vec::new();
    if procedure.is_identity_optional {
        gaps.push("also runs without an identity");
    }
    if bindings.contains(&Binding::Claim) {
        gaps.push("has a statement that is bound only by a claim");
    }
    if bindings.contains(&Binding::Nothing) {
        gaps.push("is bound to a user in only some of its statements");
    }
    gaps
}

#[derive(PartialEq)]
enum Binding {
    User,
    /// Which many users may share.
    Claim,
    Nothing,
}

/// `None` if it has no rows to bind.
fn binding(procedure: &Procedure, step: &Step) -> Option<Binding> {
    let places = step.outline.binding_claims.iter();
    let mut names = places.map(|place| &*procedure.claims[*place]);
    if names.clone().any(|name| name == USER) {
        Some(Binding::User)
    // A token's id and time say nothing of whose it is.
    } else if names.any(|name| ![TOKEN_ID, ISSUED_AT].contains(&name)) {
        Some(Binding::Claim)
    } else {
        (step.writes || step.outline.has_from).then_some(Binding::Nothing)
    }
}
