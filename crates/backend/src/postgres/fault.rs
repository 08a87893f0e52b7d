//! The server's errors become a failure for the service, and details for the log.

use std::error::Error as _;
use std::io;

use casemate_wire::database::Failure;
use tokio_postgres::Error;
use tokio_postgres::error::{DbError, Severity};

use crate::{Access, Fault};

const READ_ONLY: &str = "25006";
const IDLE_TOO_LONG: &str = "25P03";

/// Why a request failed, and what that leaves of the connection.
pub(super) enum Trouble {
    /// The server has said why, and awaits the next request.
    Refused(Fault),
    /// As `Refused`, because the schema has changed under a prepared statement.
    Stale(Fault),
    /// The statement may still be running.
    Unfinished(Fault),
    /// The connection must be replaced.
    Lost(Fault),
}

impl Trouble {
    pub(super) fn new(error: &Error, access: Access) -> Self {
        let Some(from_server) = error.as_db_error() else {
            let is_io = error
                .source()
                .is_some_and(|source| source.is::<io::Error>());
            return match is_io || error.is_closed() {
                true => Self::Lost(Fault::new(Failure::Unavailable, said(error))),
                false => Self::Unfinished(Fault::new(Failure::Failed, said(error))),
            };
        };
        let code = from_server.code().code();
        let fault = |failure| Fault {
            is_syntax: code == "42601",
            ..Fault::new(failure, said(error))
        };
        match code {
            IDLE_TOO_LONG => Self::Lost(fault(Failure::Timeout)),
            _ if is_fatal(from_server) => Self::Lost(fault(Failure::Unavailable)),
            // After a failover, a new connection may reach the new primary.
            READ_ONLY if access == Access::Write => Self::Lost(fault(Failure::Unavailable)),
            // "Cached plan must not change result type", in any language.
            "0A000" if from_server.routine() == Some("RevalidateCachedQuery") => {
                Self::Stale(fault(Failure::Conflict))
            }
            // The statement has been deallocated.
            "26000" => Self::Stale(fault(Failure::Conflict)),
            _ => Self::Refused(fault(classify(from_server))),
        }
    }

    pub(super) fn into_fault(self) -> Fault {
        match self {
            Self::Refused(fault)
            | Self::Stale(fault)
            | Self::Unfinished(fault)
            | Self::Lost(fault) => fault,
        }
    }
}

/// Whether this answer to a `COMMIT` proves that nothing was committed. A session can be ended
/// after its commit and before its answer.
pub(super) fn is_rolled_back(error: &Error) -> bool {
    error
        .as_db_error()
        .is_some_and(|error| match error.code().code() {
            IDLE_TOO_LONG => true,
            code => !is_fatal(error) && code != "40003" && !code.starts_with("08"),
        })
}

/// Connection, resources, shutdown, the server's own system, and a standby.
pub(super) fn is_outage(code: &str) -> bool {
    let classes = ["08", "53", "57P", "58", READ_ONLY];
    classes.iter().any(|class| code.starts_with(class)) && code != "08P01"
}

/// Without the server's `DETAIL`, which quotes whole rows.
pub(super) fn said(error: &Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(error), _) => error.message().to_owned(),
        (None, Some(source)) => format!("{error}: {source}"),
        (None, None) => error.to_string(),
    }
}

fn is_fatal(error: &DbError) -> bool {
    matches!(
        error.parsed_severity(),
        Some(Severity::Fatal | Severity::Panic)
    )
}

fn classify(error: &DbError) -> Failure {
    let name = error.constraint().map(str::to_owned);
    match error.code().code() {
        "23505" | "23P01" => Failure::Unique(name),
        "23503" | "23001" => Failure::ForeignKey(name),
        "23514" | "23502" | "44000" => Failure::Check(name),
        "40001" | "40P01" => Failure::Conflict,
        "57014" | "55P03" => Failure::Timeout,
        "25P02" => Failure::Aborted,
        // A value too long for its index, say.
        "54000" => Failure::TooLarge,
        READ_ONLY => Failure::Failed,
        code if code.starts_with("22") => Failure::BadArgument,
        code if is_outage(code) => Failure::Unavailable,
        _ => Failure::Failed,
    }
}
