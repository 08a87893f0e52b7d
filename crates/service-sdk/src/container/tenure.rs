//! A request's own strand: first its handler, and then its response's body.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use axum::body::{Body, Bytes, HttpBody};
use axum::http::header::CONTENT_LENGTH;
use axum::http::{Response, StatusCode};
use casemate_child::meter::metered;
use casemate_wire::budget::Measure;
use hyper::body::{Frame, SizeHint};
use tokio::task::AbortHandle;

use super::{Container, Strand};
use crate::budget::Overspent;

/// Dropping it ends the request. Work that is attached to it may go on.
pub(crate) struct Tenure {
    strand: Strand,
    /// A task, since nothing polls a body whose client is not reading.
    alarm: Option<AbortHandle>,
    /// The response is the SDK's own, and no budget holds that.
    has_failed: bool,
}

impl Tenure {
    pub(crate) fn new(container: Arc<Container>) -> Self {
        Self {
            strand: Strand::new(container),
            alarm: None,
            has_failed: false,
        }
    }

    pub(crate) fn container(&self) -> &Arc<Container> {
        &self.strand.container
    }

    pub(crate) fn poll_handler<T>(
        &mut self,
        cx: &mut Context<'_>,
        handler: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<Result<T, Overspent>> {
        let polled = self.strand.poll(cx, handler);
        if polled.is_pending() {
            self.set_alarm();
        }
        polled
    }

    /// The handler has given no response.
    pub(crate) fn fail(&mut self) {
        self.has_failed = true;
    }

    /// An error if the request has been cancelled, or now is for the size that `response` states.
    pub(crate) fn vet(&mut self, response: &Response<Body>) -> Result<(), Overspent> {
        let Some(guard) = &self.strand.container.guard else {
            return Ok(());
        };
        let verdict = match self.has_failed {
            true => guard.verdict(),
            false => guard.hold(Measure::ResponseSize, stated_size(response)),
        };
        self.has_failed |= verdict.is_err();
        if verdict.is_ok() && response.status() == StatusCode::SWITCHING_PROTOCOLS {
            guard.release();
        }
        verdict
    }

    /// Only a request that has to wait sets a timer.
    fn set_alarm(&mut self) {
        let container = &self.strand.container;
        if let Some(guard) = &container.guard
            && self.alarm.is_none()
            && guard.limits_time()
        {
            let alarm = metered(container.account, guard.clone().keep_time());
            self.alarm = Some(tokio::spawn(alarm).abort_handle());
        }
    }
}

impl Drop for Tenure {
    fn drop(&mut self) {
        if let Some(guard) = &self.strand.container.guard {
            guard.end();
        }
        if let Some(alarm) = &self.alarm {
            alarm.abort();
        }
    }
}

fn stated_size(response: &Response<Body>) -> u64 {
    // For HEAD, axum has taken the body away and left its length.
    if response.body().is_end_stream() {
        return 0;
    }
    let field = response.headers().get(CONTENT_LENGTH);
    let declared = field.and_then(|length| length.to_str().ok()?.parse().ok());
    let hint = response.body().size_hint();
    hint.exact().or(declared).unwrap_or(hint.lower())
}

/// A response's body. It fails once its request has been cancelled.
pub(crate) struct Outflow {
    body: Body,
    tenure: Option<Tenure>,
    has_begun: bool,
}

impl Outflow {
    /// With no tenure, it is the SDK's own answer.
    pub(crate) fn new(body: Body, tenure: Option<Tenure>) -> Self {
        Self {
            body,
            tenure: tenure.filter(|tenure| !tenure.has_failed),
            has_begun: false,
        }
    }

    /// The container, if a budget could yet cut the response short. The task that last polled the
    /// body is woken when one does.
    pub(crate) fn guarded(&self) -> Option<&Arc<Container>> {
        let container = self.tenure.as_ref()?.container();
        container.guard.is_some().then_some(container)
    }
}

impl HttpBody for Outflow {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let this = self.get_mut();
        let is_first = !std::mem::replace(&mut this.has_begun, true);
        let is_sized = is_first && this.body.size_hint().exact().is_some();
        let mut next = |cx: &mut Context<'_>| Pin::new(&mut this.body).poll_frame(cx);
        let Some(tenure) = &mut this.tenure else {
            return next(cx);
        };
        let strand = &mut tenure.strand;
        let polled = match is_first {
            // Most bodies are bytes in memory, and to take those is quicker than to time it.
            true if is_sized && strand.container.guard.is_none() => next(cx).map(Ok),
            true => strand.poll_at_once(cx, next),
            false => strand.poll(cx, next),
        };
        if tenure.strand.container.guard.is_some() && !this.body.is_end_stream() {
            tenure.set_alarm();
        }
        let sent = ready!(polled).and_then(|frame| {
            if let Some(Ok(frame)) = &frame {
                let bytes = frame.data_ref().map_or(0, Bytes::len);
                tenure.container().send(bytes)?;
            }
            Ok(frame)
        });
        Poll::Ready(sent.unwrap_or_else(|overspent| Some(Err(axum::Error::new(overspent)))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
