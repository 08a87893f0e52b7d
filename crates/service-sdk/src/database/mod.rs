//! Calls to the site's database proxies.
//!
//! - `proxies`: finds a procedure's proxy, and a channel to it.
//! - `channel`: the calls in flight on one channel.
//! - `error`: why a call failed.
//! - `private`: what the code from `procedures!` is made of.

mod channel;
mod error;
pub(crate) mod private;
mod proxies;

use std::fmt;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use casemate_wire::Context;
use tokio::time::Instant;

pub use error::DbError;
pub use proxies::Proxies;

/// A request's way to the site's databases: pass it to the functions that
/// [`procedures!`](crate::procedures) makes.
///
/// A handler gets one as an extractor. It holds no connection, so it is cheap to clone, to keep, and
/// to move into a task. Calls that are awaited together travel together, and may run in any order.
#[derive(Clone)]
pub struct Db {
    proxies: Proxies,
    context: Context,
    /// When the context's deadline passes.
    expires: Option<Instant>,
}

impl Db {
    fn new(proxies: Proxies, context: Context) -> Self {
        let left = context.deadline_ms;
        let expires = left.map(|ms| Instant::now() + Duration::from_millis(ms.into()));
        Self {
            proxies,
            context,
            expires,
        }
    }

    /// The context of a call that is made now.
    fn context(&self) -> Context {
        let left = |expires: Instant| expires.saturating_duration_since(Instant::now());
        Context {
            deadline_ms: self.expires.map(|at| left(at).as_millis() as u32),
            ..self.context.clone()
        }
    }
}

/// The context can hold an identity token, so only the request is shown.
impl fmt::Debug for Db {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Db(request {})", self.context.request)
    }
}

impl<S: Sync> FromRequestParts<S> for Db {
    type Rejection = (StatusCode, &'static str);

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Self::Rejection> {
        parts.extensions.get().cloned().ok_or((
            StatusCode::INTERNAL_SERVER_ERROR,
            "`Db` is only there for requests that came through `casemate::serve`",
        ))
    }
}
