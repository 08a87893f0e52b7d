//! The bodies of a request and its response, which tell their exchange how far they have come.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use axum::body::{Bytes, HttpBody};
use casemate_wire::patience::{MAX_SKIPPED, SKIP_TIME};
use hyper::body::{Frame, Incoming, SizeHint};

use super::exchange::Exchange;
use crate::container::Outflow;
use crate::serving::{Allowance, BodyError};

/// Left unread, a body would make hyper close the connection or not, depending on how much of it
/// had happened to arrive.
pub(super) struct RequestBody {
    /// Gone once it has ended.
    body: Option<Incoming>,
    /// The client waits for "100 Continue", which hyper sends at the first read.
    held_back: bool,
    allowance: Allowance,
    is_awaited: bool,
    exchange: Arc<Exchange>,
    /// A task may still hold the body when the connection has gone on to its next request.
    sequence: u32,
}

impl RequestBody {
    pub(super) fn new(
        body: Incoming,
        held_back: bool,
        allowance: Allowance,
        exchange: Arc<Exchange>,
        sequence: u32,
    ) -> Self {
        Self {
            body: Some(body),
            held_back,
            allowance,
            is_awaited: false,
            exchange,
            sequence,
        }
    }

    fn set_awaited(&mut self, is_awaited: bool) {
        if std::mem::replace(&mut self.is_awaited, is_awaited) != is_awaited {
            self.exchange.set_awaited(self.sequence, is_awaited);
        }
    }

    fn admit(&mut self, frame: Frame<Bytes>) -> Result<Frame<Bytes>, BodyError> {
        if let Some(bytes) = frame.data_ref() {
            self.allowance.spend(bytes).map_err(BodyError::Breach)?;
        }
        self.exchange.taken(self.sequence);
        Ok(frame)
    }

    #[cold]
    fn fail(&mut self, error: BodyError) -> BodyError {
        self.body = None;
        if self.exchange.sequence() != self.sequence {
            return error;
        }
        self.exchange.abandon(self.sequence);
        if let BodyError::Breach(breach) = error {
            self.exchange.breach(breach);
        }
        let breach = self.exchange.breaches.first();
        breach.map_or(error, BodyError::Breach)
    }
}

impl HttpBody for RequestBody {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        self.held_back = false;
        // hyper never ends a body whose last byte comes after the whole response has gone.
        let Some(body) = self.body.as_mut().filter(|body| !body.is_end_stream()) else {
            return Poll::Ready(None);
        };
        let polled = Pin::new(body).poll_frame(cx);
        self.set_awaited(polled.is_pending());
        let Some(frame) = ready!(polled) else {
            self.body = None;
            return Poll::Ready(None);
        };
        let frame = frame.map_err(BodyError::Broken);
        let frame = frame.and_then(|frame| self.admit(frame));
        Poll::Ready(Some(frame.map_err(|error| self.fail(error))))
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
        self.set_awaited(false);
        let Some(body) = self.body.take().filter(|body| !body.is_end_stream()) else {
            return;
        };
        match tokio::runtime::Handle::try_current() {
            Ok(runtime) if !self.held_back && body.size_hint().lower() <= MAX_SKIPPED => {
                runtime.spawn(tokio::time::timeout(SKIP_TIME, skip(body)));
            }
            _ => self.exchange.abandon(self.sequence),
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
    pub body: Outflow,
    pub exchange: Arc<Exchange>,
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
            self.exchange.sent(frame.data_ref().map_or(0, Bytes::len));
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
        self.exchange.produced();
    }
}
