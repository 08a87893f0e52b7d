//! One request and its response. hyper does not say how far they have come, so their bodies do.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::header::{CONNECTION, EXPECT};
use axum::http::{HeaderValue, Request, Response, StatusCode};
use hyper::body::{Frame, Incoming, SizeHint};

/// A body that its handler did not read is read and dropped, within these bounds, so that the
/// connection can go on. Past them, the connection is closed after the response.
const MAX_SKIPPED: u64 = 1024 * 1024;
const SKIP_TIME: Duration = Duration::from_secs(5);

/// Logged for a request whose client left before there was a response, as other servers do.
const CLIENT_LEFT: u16 = 499;

/// The connection's current exchange.
#[derive(Default)]
pub(super) struct Exchange(Mutex<Progress>);

#[derive(Clone, Copy, Default)]
pub(super) struct Progress {
    sequence: u32,
    pub stage: Stage,
    pub status: u16,
    pub body_bytes: u64,
    /// The rest of the request's body will not be read.
    abandoned: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Stage {
    #[default]
    Producing,
    /// hyper has the whole response, though it may not have written it.
    Produced,
}

impl Exchange {
    /// Starts over, for a request that hyper is about to read. The status stands if it refuses it.
    pub(super) fn reset(&self, sequence: u32) {
        *self.lock() = Progress {
            sequence,
            status: StatusCode::BAD_REQUEST.as_u16(),
            ..Progress::default()
        };
    }

    pub(super) fn progress(&self) -> Progress {
        *self.lock()
    }

    pub(super) fn sequence(&self) -> u32 {
        self.lock().sequence
    }

    pub(super) fn begin(self: &Arc<Self>, request: Request<Incoming>) -> Request<Body> {
        self.lock().status = CLIENT_LEFT;
        if request.body().is_end_stream() {
            return request.map(|_| Body::empty());
        }
        let held_back = request.headers().contains_key(EXPECT);
        request.map(|body| {
            Body::new(RequestBody {
                body: Some(body),
                held_back,
                exchange: self.clone(),
            })
        })
    }

    pub(super) fn respond(
        self: &Arc<Self>,
        mut response: Response<Body>,
    ) -> Response<ResponseBody> {
        let mut progress = self.lock();

        progress.status = response.status().as_u16();
        if progress.abandoned {
            response
                .headers_mut()
                .insert(CONNECTION, HeaderValue::from_static("close"));
        }
        let exchange = self.clone();
        response.map(|body| ResponseBody { body, exchange })
    }

    fn lock(&self) -> MutexGuard<'_, Progress> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Left unread, a body would make hyper close the connection or not, depending on how much of it
/// had happened to arrive.
struct RequestBody {
    /// Gone once it has ended.
    body: Option<Incoming>,
    /// The client waits for "100 Continue", which hyper sends at the first read.
    held_back: bool,
    exchange: Arc<Exchange>,
}

impl HttpBody for RequestBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        self.held_back = false;
        let Some(body) = &mut self.body else {
            return Poll::Ready(None);
        };
        let frame = ready!(Pin::new(body).poll_frame(cx));
        if !matches!(frame, Some(Ok(_))) {
            self.exchange.lock().abandoned |= frame.is_some();
            self.body = None;
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Incoming::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.body
            .as_ref()
            .map_or(SizeHint::with_exact(0), Incoming::size_hint)
    }
}

impl Drop for RequestBody {
    fn drop(&mut self) {
        let Some(body) = self.body.take().filter(|body| !body.is_end_stream()) else {
            return;
        };
        match tokio::runtime::Handle::try_current() {
            Ok(runtime) if !self.held_back && body.size_hint().lower() <= MAX_SKIPPED => {
                runtime.spawn(tokio::time::timeout(SKIP_TIME, skip(body)));
            }
            _ => self.exchange.lock().abandoned = true,
        }
    }
}

async fn skip(mut body: Incoming) {
    let mut skipped = 0;
    while skipped <= MAX_SKIPPED
        && let Some(Ok(frame)) = poll_fn(|cx| Pin::new(&mut body).poll_frame(cx)).await
    {
        skipped += frame.data_ref().map_or(0, Bytes::len) as u64;
    }
}

pub(super) struct ResponseBody {
    body: Body,
    exchange: Arc<Exchange>,
}

impl HttpBody for ResponseBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        if let Some(Ok(frame)) = &frame {
            self.exchange.lock().body_bytes += frame.data_ref().map_or(0, Bytes::len) as u64;
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for ResponseBody {
    fn drop(&mut self) {
        self.exchange.lock().stage = Stage::Produced;
    }
}
