//! Why a call failed.

use std::fmt;

use casemate_wire::TooLarge;
use casemate_wire::database::{Failure, MAX_HANDLES};

/// A call to a procedure failed. Its text is for the log, and holds no SQL and no data.
///
/// A call is never retried. After an outage or a timeout, a write may or may not be committed.
#[derive(Clone, Debug)]
pub struct DbError(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    /// `main.hash_of`, or only `hash_of` if its database is not known.
    procedure: String,
    cause: Cause,
}

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error(transparent)]
    Failure(#[from] Failure),
    #[error("service `{service}` may not call")]
    Denied { service: String, location: String },
    #[error(
        "no database declares it\n\
         help: give `procedures!` the same directory as `procedures` in the config"
    )]
    Undeclared,
    #[error(
        "several databases declare it\n\
         help: say which is meant, with `, database = \"NAME\"` in `procedures!`"
    )]
    Ambiguous,
    #[error("the service uses more than {MAX_HANDLES} procedures")]
    TooManyProcedures,
    #[error("its arguments are too large: {0}")]
    Arguments(TooLarge),
    #[error("the database proxy is not running")]
    NoProxy,
    #[error("the database proxy was lost during the call, whose outcome is unknown")]
    Lost,
    #[error("no answer came in time, so its outcome is unknown")]
    Silence,
    #[error("the reply does not fit the procedure's signature")]
    BadReply,
}

impl DbError {
    pub(super) fn new(database: Option<&str>, name: &str, cause: Cause) -> Self {
        let procedure = match database {
            Some(database) => format!("{database}.{name}"),
            None => name.to_owned(),
        };
        Self(Box::new(Details { procedure, cause }))
    }

    /// Whether the cause is an outage, overload or a timeout, so that the same call may work later.
    pub fn is_unavailable(&self) -> bool {
        matches!(
            self.0.cause,
            Cause::NoProxy
                | Cause::Lost
                | Cause::Silence
                | Cause::Failure(Failure::Timeout | Failure::Overloaded | Failure::Unavailable)
        )
    }
}

impl fmt::Display for DbError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { procedure, cause } = &*self.0;
        match cause {
            Cause::Denied { service, location } => write!(
                f,
                "{cause} `{procedure}`\n  --> {location}\n\
                 help: add \"{procedure}\" to `grants` under [service.{service}]"
            ),
            Cause::Failure(Failure::Mismatch(_)) => write!(
                f,
                "the call to `{procedure}` failed: {cause}\nhelp: rebuild the service"
            ),
            _ => write!(f, "the call to `{procedure}` failed: {cause}"),
        }
    }
}

impl std::error::Error for DbError {}
