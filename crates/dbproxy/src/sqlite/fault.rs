//! The engine's errors become a failure for the service, and details for the log.

use casemate_wire::database::Failure;
use sqlx::error::{DatabaseError, ErrorKind};

use crate::proxy::StartError;

// SQLite's primary result codes, which are the low byte of its extended ones.
const BUSY: u8 = 5;
const LOCKED: u8 = 6;
const NO_MEMORY: u8 = 7;
const INTERRUPT: u8 = 9;
const IO_ERROR: u8 = 10;
const FULL: u8 = 13;
const CANNOT_OPEN: u8 = 14;
const TOO_BIG: u8 = 18;

#[derive(Debug)]
pub(crate) struct Fault {
    pub(crate) failure: Failure,
    /// It can quote SQL and the schema, so no service sees it.
    pub(crate) detail: Option<String>,
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        let detail = None;
        Self { failure, detail }
    }
}

impl From<sqlx::Error> for Fault {
    fn from(error: sqlx::Error) -> Self {
        let failure = match &error {
            sqlx::Error::Database(error) => classify(&**error),
            sqlx::Error::WorkerCrashed => Failure::Unavailable,
            _ => Failure::Failed,
        };
        let detail = Some(match failure {
            Failure::Timeout => failure.to_string(),
            _ => said(&error),
        });
        Self { failure, detail }
    }
}

fn classify(error: &dyn DatabaseError) -> Failure {
    let code = error.code().and_then(|code| code.parse::<u32>().ok());
    match (error.kind(), code.map(|extended| extended as u8)) {
        (ErrorKind::UniqueViolation, _) => Failure::Unique,
        (ErrorKind::ForeignKeyViolation, _) => Failure::ForeignKey,
        (ErrorKind::CheckViolation | ErrorKind::NotNullViolation, _) => Failure::Check,
        (_, Some(INTERRUPT)) => Failure::Timeout,
        (_, Some(TOO_BIG)) => Failure::TooLarge,
        (_, Some(BUSY | LOCKED | NO_MEMORY | IO_ERROR | FULL | CANNOT_OPEN)) => {
            Failure::Unavailable
        }
        _ => Failure::Failed,
    }
}

/// `explained` is `error` in the operator's terms.
pub(crate) fn start_error(
    error: &sqlx::Error,
    explained: casemate_procedures::Error,
) -> StartError {
    match error.as_database_error().map(classify) {
        Some(Failure::Unavailable) => StartError::Unavailable(explained),
        _ => StartError::Invalid(explained),
    }
}

/// The engine's own words, where the error has them.
pub(crate) fn said(error: &sqlx::Error) -> String {
    let from_engine = error.as_database_error();
    from_engine.map_or_else(|| error.to_string(), |error| error.message().to_owned())
}
