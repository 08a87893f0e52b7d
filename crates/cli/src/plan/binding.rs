//! Which granted procedures let their caller reach rows that are not a signed-in user's.
//!
//! It sees only whether a statement names the user or a claim, and not what it does with that.

use casemate_config::{Database, Grant, Scheme};
use casemate_procedures::{Part, Procedure, Source, Step};
use casemate_wire::identity::{ISSUED_AT, TOKEN_ID};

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
    let is_bound = |step: &&Step| is_bound(procedure, step);
    let bound = procedure.steps.iter().filter(is_bound).count();
    if bound == 0 {
        return vec!["is not bound to a user"];
    }
    let mut gaps = Vec::new();
    if procedure.is_identity_optional {
        gaps.push("also runs without an identity");
    }
    if bound < procedure.steps.len() {
        gaps.push("is bound to a user in only some of its statements");
    }
    gaps
}

/// A token's id and time say nothing of whose it is.
fn is_bound(procedure: &Procedure, step: &Step) -> bool {
    step.parts.iter().any(|part| match part {
        Part::Value(Source::Claim(place)) => {
            ![TOKEN_ID, ISSUED_AT].contains(&&*procedure.claims[*place])
        }
        _ => false,
    })
}
