//! A request as its handler knows it: its name in the logs, what it has used, and its work.

use std::fmt;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use serde::{Serialize, Serializer};

use crate::container::{Container, Strand};
use crate::{Db, Error, Result, Usage};

/// A request's `id=` in the access log, and its `request=` in the service log: an extractor. It
/// also tells what the request has used, and attaches work to it. It is cheap to clone.
///
/// Show it to a user who may report a problem. It is not a secret, and is easy to guess.
///
/// ```
/// async fn sorry(id: casemate::RequestId) -> String {
///     format!("Please quote {id}")
/// }
/// ```
#[derive(Clone)]
pub struct RequestId(Arc<Container>);

impl RequestId {
    /// Attaches `work` to this request. Its events and panics name the request, and it shares the
    /// request's usage, priority and budgets. A handler, its middleware and its response's body need
    /// none of this. A spawned task does, and so does a WebSocket.
    ///
    /// `work` may outlast the response. If a budget cancels the request, `work` is dropped, and the
    /// result is `None`.
    ///
    /// ```
    /// # async fn send_mail() {}
    /// async fn order(id: casemate::RequestId) {
    ///     tokio::spawn(id.scope(send_mail()));
    /// }
    /// ```
    pub fn scope<F: Future>(&self, work: F) -> impl Future<Output = Option<F::Output>> + use<F> {
        let container = self.0.clone();
        async move {
            let (mut strand, mut work) = (Strand::new(container.clone()), pin!(work));
            let polls =
                poll_fn(|cx| container.attach(|| strand.poll(cx, |cx| work.as_mut().poll(cx))));
            polls.await.ok()
        }
    }

    /// [`scope`](Self::scope), for work on another thread. It runs `work` on the calling one, unless
    /// the request has been cancelled.
    ///
    /// Nothing can drop a function that is running. So long work should end once
    /// [`is_cancelled`](Self::is_cancelled): if it goes on for a second past a `cpu` budget that
    /// cancels, the process is replaced.
    ///
    /// ```
    /// # fn render() -> String { String::new() }
    /// async fn report(id: casemate::RequestId) -> casemate::Result<String> {
    ///     let report = tokio::task::spawn_blocking(move || id.scope_blocking(render));
    ///     Ok(report.await?.unwrap_or_default())
    /// }
    /// ```
    pub fn scope_blocking<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        self.0.verdict().ok()?;
        Some(self.0.attach(|| self.0.run(work)))
    }

    /// Whether a budget has cancelled the request. Its client's leaving does not count.
    pub fn is_cancelled(&self) -> bool {
        self.0.verdict().is_err()
    }

    /// What the request has used of this service and its databases.
    ///
    /// ```
    /// async fn search(id: casemate::RequestId) {
    ///     let usage = id.usage();
    ///     tracing::info!("{:?} of CPU and {} calls", usage.cpu, usage.database_calls);
    /// }
    /// ```
    pub fn usage(&self) -> Usage {
        self.0.usage()
    }

    /// The sum of what its [calls](crate::client) had used of other services when their responses
    /// began, with the calls that those made. It is the callees' word, and counts toward no budget
    /// of this service.
    pub fn usage_of_calls(&self) -> Usage {
        self.0.usage_of_calls()
    }
}

impl PartialEq for RequestId {
    fn eq(&self, other: &Self) -> bool {
        self.0.id == other.0.id
    }
}

impl Eq for RequestId {}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.id.fmt(f)
    }
}

impl fmt::Debug for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RequestId({self})")
    }
}

/// As the text that it displays.
impl Serialize for RequestId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<S: Sync> FromRequestParts<S> for RequestId {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        // It travels in the `Db`, since an extension of its own would cost every request.
        let db = parts.extensions.get::<Db>();
        let absent = "`RequestId` is only there for requests that came through `casemate::serve`";
        Ok(Self(db.ok_or(absent)?.container()))
    }
}
