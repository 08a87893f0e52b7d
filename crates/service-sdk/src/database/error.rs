//! Why a call failed.

use std::fmt;

use casemate_wire::TooLarge;
use casemate_wire::database::{Failure, MAX_HANDLES, MAX_TRANSACTIONS, MAX_VALUES};

use crate::budget::Overspent;
use crate::identity::Refusal;

/// A call to a procedure, or a commit, failed. Its text is for the log, and holds no SQL and no
/// data. The SDK never retries either.
///
/// ```
/// use casemate::axum::http::StatusCode;
/// use casemate::{DbError, DbErrorKind, Error};
///
/// fn explain(error: DbError) -> Error {
///     match error.kind() {
///         DbErrorKind::Unique => Error::new(StatusCode::CONFLICT, "That name is taken"),
///         _ => error.into(),
///     }
/// }
/// ```
#[derive(Clone, Debug)]
pub struct DbError(Box<Details>);

/// What a handler can do about a [`DbError`]. Each says what `?` answers, if that is not 500.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DbErrorKind {
    /// It would break a unique constraint or a primary key.
    Unique,
    /// It would break a foreign key.
    ForeignKey,
    /// It would break a check or not-null constraint.
    Check,
    /// It was rolled back in favour of another transaction, and may be tried again. 503.
    Conflict,
    /// It passed its deadline, and changed nothing. 503.
    Timeout,
    /// The database or its proxy is down, and it changed nothing. 503.
    Unavailable,
    /// Too many calls or transactions are waiting, so it did not run. 503.
    Overloaded,
    /// The service has passed its rate for the procedure, so it did not run. 429.
    RateLimited,
    /// A write or a commit was sent, and may or may not have taken effect. Find out which before
    /// trying again.
    OutcomeUnknown,
    /// The identity token is missing, invalid, expired or revoked. 401.
    Unauthenticated,
    /// It found no row, where it must find one.
    NoRow,
    /// An argument does not fit its declared type or its column, or all are too large. 400.
    InvalidArgument,
    /// Its transaction had been rolled back by an earlier failure.
    Aborted,
    /// The service is not granted the procedure.
    Denied,
    /// Anything else, most often a mistake in the site. A later release may give some of these a
    /// kind of their own.
    Other,
}

#[derive(Clone, Debug)]
struct Details {
    /// `main.hash_of`, or only `hash_of` if its database is not known. Nothing for a commit.
    procedure: Option<String>,
    cause: Cause,
}

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error(transparent)]
    Failure(#[from] Failure),
    #[error(transparent)]
    Refused(Refusal),
    #[error("service `{service}` may not call")]
    Denied { service: String, location: String },
    #[error("the remote proxy does not let service `{service}` call")]
    DeniedRemotely { service: String, database: String },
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
    #[error("the service already has {MAX_TRANSACTIONS} open transactions")]
    TooManyTransactions,
    #[error("its arguments are too large: they hold more than {MAX_VALUES} values")]
    TooManyValues,
    #[error("its arguments are too large: {0}")]
    Arguments(TooLarge),
    #[error("the database proxy is not running")]
    NoProxy,
    #[error("the database proxy was lost before it answered")]
    Lost,
    #[error("no answer came in time")]
    Silence,
    #[error(transparent)]
    Overspent(#[from] Overspent),
    /// One of those three, for something that may have been committed.
    #[error("{0}, so its outcome is unknown")]
    Unanswered(Box<Cause>),
    #[error("the reply does not fit the procedure's signature")]
    BadReply,
    #[error(
        "its transaction began on database `{0}`, and cannot span two\n\
         help: make this call outside the transaction"
    )]
    SecondDatabase(String),
    #[error(
        "a transaction was opened inside another\n\
         help: make the calls in the outer transaction, and commit only that"
    )]
    Nested,
    #[error(
        "its transaction has ended\n\
         help: a `Db` that is cloned from a transaction stays in it; clone the request's `Db`"
    )]
    Ended,
    #[error(
        "a call in the transaction was still unanswered, so it was rolled back\n\
         help: await every call before `commit`"
    )]
    Unfinished,
}

impl DbError {
    pub(super) fn new(database: Option<&str>, name: &str, cause: Cause) -> Self {
        let procedure = Some(match database {
            Some(database) => format!("{database}.{name}"),
            None => name.to_owned(),
        });
        Self(Box::new(Details { procedure, cause }))
    }

    pub(super) fn of_commit(cause: Cause) -> Self {
        let procedure = None;
        Self(Box::new(Details { procedure, cause }))
    }

    /// What went wrong.
    pub fn kind(&self) -> DbErrorKind {
        match &self.0.cause {
            Cause::Failure(failure) => kind_of(failure),
            Cause::Refused(_) => DbErrorKind::Unauthenticated,
            Cause::Denied { .. } | Cause::DeniedRemotely { .. } => DbErrorKind::Denied,
            Cause::TooManyTransactions => DbErrorKind::Overloaded,
            Cause::TooManyValues | Cause::Arguments(_) => DbErrorKind::InvalidArgument,
            Cause::NoProxy | Cause::Lost => DbErrorKind::Unavailable,
            Cause::Silence => DbErrorKind::Timeout,
            Cause::Unanswered(_) => DbErrorKind::OutcomeUnknown,
            Cause::Undeclared
            | Cause::Ambiguous
            | Cause::TooManyProcedures
            | Cause::BadReply
            | Cause::Overspent(_)
            | Cause::SecondDatabase(_)
            | Cause::Nested
            | Cause::Ended
            | Cause::Unfinished => DbErrorKind::Other,
        }
    }

    /// The name of the constraint that would have been broken, if the engine gives one. A `UNIQUE`
    /// column `email` of `users` is `users_email_key` on SQLite and PostgreSQL alike, and on MySQL
    /// if the migration names it so.
    pub fn constraint(&self) -> Option<&str> {
        match &self.0.cause {
            Cause::Failure(
                Failure::Unique(name) | Failure::ForeignKey(name) | Failure::Check(name),
            ) => name.as_deref(),
            _ => None,
        }
    }

    pub(crate) fn refusal(&self) -> Option<&Refusal> {
        match &self.0.cause {
            Cause::Refused(refusal) => Some(refusal),
            _ => None,
        }
    }
}

fn kind_of(failure: &Failure) -> DbErrorKind {
    match failure {
        Failure::Unique(_) => DbErrorKind::Unique,
        Failure::ForeignKey(_) => DbErrorKind::ForeignKey,
        Failure::Check(_) => DbErrorKind::Check,
        Failure::Conflict => DbErrorKind::Conflict,
        Failure::Timeout => DbErrorKind::Timeout,
        Failure::Unavailable => DbErrorKind::Unavailable,
        Failure::Overloaded => DbErrorKind::Overloaded,
        Failure::RateLimited => DbErrorKind::RateLimited,
        Failure::OutcomeUnknown => DbErrorKind::OutcomeUnknown,
        Failure::Identity(_) => DbErrorKind::Unauthenticated,
        Failure::NoRow => DbErrorKind::NoRow,
        Failure::BadArgument => DbErrorKind::InvalidArgument,
        Failure::Aborted => DbErrorKind::Aborted,
        Failure::Denied | Failure::DeniedRemotely => DbErrorKind::Denied,
        Failure::Unknown
        | Failure::Mismatch(_)
        | Failure::BadValue
        | Failure::ManyRows
        | Failure::TooLarge
        | Failure::Cancelled
        | Failure::Failed => DbErrorKind::Other,
    }
}

impl fmt::Display for DbError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = &self.0.cause;
        let Some(procedure) = &self.0.procedure else {
            return write!(f, "the commit failed: {cause}");
        };
        match cause {
            Cause::Denied { service, location } => write!(
                f,
                "{cause} `{procedure}`\n  --> {location}\n\
                 help: add \"{procedure}\" to `grants` under [service.{service}]"
            ),
            Cause::DeniedRemotely { service, database } => write!(
                f,
                "{cause} `{procedure}`\n\
                 help: on the database's machine, add \"{procedure}\" to `grants` under \
                 [database.{database}.client.{service}]"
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
