//! What a callee answered.

use std::any::type_name;
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use hyper::body::{Frame, Incoming, SizeHint};
use serde::de::DeserializeOwned;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;

use super::CallError;
use super::error::Cause;

/// The most bytes of a response that are read into memory.
pub(super) const MAX_BUFFERED: usize = 16 * 1024 * 1024;

/// A callee's response, of any status, whose body has yet to be read. Dropping it cancels the rest.
///
/// [`bytes`](Self::bytes), [`text`](Self::text) and [`json`](Self::json) read at most 16 MiB, in what
/// is left of the call's timeout. A handler can also return the response as its own, with all of its
/// headers.
pub struct CallResponse {
    response: Response<Download>,
    callee: Arc<str>,
    timeout: Duration,
    /// How much of that the head took.
    spent: Duration,
}

impl CallResponse {
    pub(super) fn new(
        (response, _permit): (Response<Incoming>, OwnedSemaphorePermit),
        callee: Arc<str>,
        timeout: Duration,
        spent: Duration,
    ) -> Self {
        Self {
            response: response.map(|body| Download { body, _permit }),
            callee,
            timeout,
            spent,
        }
    }

    /// The callee's status.
    pub fn status(&self) -> StatusCode {
        self.response.status()
    }

    /// The callee's headers.
    pub fn headers(&self) -> &HeaderMap {
        self.response.headers()
    }

    /// The same response, if its status is 2xx.
    ///
    /// # Errors
    ///
    /// For any other status.
    pub fn error_for_status(self) -> Result<Self, CallError> {
        match self.status() {
            status if status.is_success() => Ok(self),
            status => Err(Cause::Status(status).of(&self.callee)),
        }
    }

    /// The body as a stream, with no limit on its size or its time.
    pub fn into_body(self) -> Body {
        Body::new(self.response.into_body())
    }

    /// The whole body.
    ///
    /// # Errors
    ///
    /// If it is cut short, too large or late.
    pub async fn bytes(self) -> Result<Bytes, CallError> {
        let left = self.timeout.saturating_sub(self.spent);
        let read = timeout(left, self.response.into_body().gather()).await;
        let read = read.unwrap_or(Err(Cause::Late(self.timeout)));
        read.map_err(|cause| cause.of(&self.callee))
    }

    /// The whole body, as text.
    ///
    /// # Errors
    ///
    /// As [`bytes`](Self::bytes); or if it is not UTF-8.
    pub async fn text(self) -> Result<String, CallError> {
        let callee = self.callee.clone();
        String::from_utf8(self.bytes().await?.into())
            .map_err(|_| Cause::Unreadable("UTF-8".to_owned()).of(&callee))
    }

    /// The whole body, as JSON, whatever the status.
    ///
    /// # Errors
    ///
    /// As [`bytes`](Self::bytes); or if `T` cannot hold it.
    pub async fn json<T: DeserializeOwned>(self) -> Result<T, CallError> {
        let (callee, status) = (self.callee.clone(), self.status());
        serde_json::from_slice(&self.bytes().await?).map_err(|error| {
            // serde's own text can quote the body, which may be private.
            let (ty, line, column) = (type_name::<T>(), error.line(), error.column());
            let wanted = format!("JSON for `{ty}`, at {line}:{column}; its status is {status}");
            Cause::Unreadable(wanted).of(&callee)
        })
    }
}

impl IntoResponse for CallResponse {
    fn into_response(self) -> Response {
        // Not the whole head, which would make the client's response HTTP/2.
        let (head, body) = self.response.into_parts();
        let mut response = Response::new(Body::new(body));
        (*response.status_mut(), *response.headers_mut()) = (head.status, head.headers);
        response
    }
}

/// Headers can hold tokens, so they are not shown.
impl fmt::Debug for CallResponse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CallResponse({} from {})", self.status(), self.callee)
    }
}

struct Download {
    body: Incoming,
    _permit: OwnedSemaphorePermit,
}

impl Download {
    async fn gather(mut self) -> Result<Bytes, Cause> {
        let mut bytes = Vec::new();
        while let Some(frame) = poll_fn(|cx| Pin::new(&mut self).poll_frame(cx)).await {
            let piece = frame.map_err(Cause::cut)?.into_data().unwrap_or_default();
            if bytes.len() + piece.len() > MAX_BUFFERED {
                return Err(Cause::TooLarge);
            }
            bytes.extend_from_slice(&piece);
        }
        Ok(bytes.into())
    }
}

impl HttpBody for Download {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        Pin::new(&mut self.body).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
