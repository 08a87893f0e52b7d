//! Why a call has no result.

use serde::{Deserialize, Serialize};

/// What the engine said stays in the proxy's log, as it can quote SQL and data.
///
/// After any of these but [`Failure::OutcomeUnknown`], the call has changed nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Failure {
    #[error("it is not granted")]
    Denied,
    #[error("the database has no such procedure")]
    Unknown,
    /// The text names a field and its types.
    #[error("it has changed since the service was built: {0}")]
    Mismatch(String),
    #[error("an argument does not fit its declared type or its column, or a list is too long")]
    BadArgument,
    #[error("a value in the result does not fit its declared type; the proxy's log says which")]
    BadValue,
    #[error("it found no row, where it must find one")]
    NoRow,
    #[error("it found more than one row, where it may not")]
    ManyRows,
    #[error("its result is over the limit of rows or bytes, or its lists are too long together")]
    TooLarge,
    /// These three have the engine's name for the constraint, if it gives one.
    #[error("it would break a unique constraint")]
    Unique(Option<String>),
    #[error("it would break a foreign key")]
    ForeignKey(Option<String>),
    #[error("it would break a check or not-null constraint")]
    Check(Option<String>),
    #[error("it passed its deadline")]
    Timeout,
    #[error("it was cancelled")]
    Cancelled,
    #[error("too many calls are waiting")]
    Overloaded,
    #[error("the database is unavailable")]
    Unavailable,
    #[error("the statement failed; the proxy's log says why")]
    Failed,
    /// A deadlock, or a failure to serialise.
    #[error("it conflicted with another transaction, and was rolled back")]
    Conflict,
    #[error("the database was lost during the commit, so its outcome is unknown")]
    OutcomeUnknown,
    #[error("its transaction was rolled back by an earlier failure")]
    Aborted,
    #[error("the service has passed its rate for this procedure")]
    RateLimited,
    #[error(transparent)]
    Identity(#[from] BadIdentity),
    /// From a proxy on another machine, whose config is not the service's own.
    #[error("the remote proxy does not grant it to this service's token")]
    DeniedRemotely,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum BadIdentity {
    #[error("it needs a signed-in user, and there is none")]
    Missing,
    /// Forged, spoilt, signed by a key that is no longer accepted, or lacking a declared claim.
    #[error("the identity token is not valid")]
    Invalid,
    #[error("the identity token has expired")]
    Expired,
    #[error("the identity token has been revoked")]
    Revoked,
}
