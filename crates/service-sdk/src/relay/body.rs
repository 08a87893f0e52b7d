//! The body of a relayed request, under its limits.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use axum::body::{Body, Bytes, HttpBody};
use axum::http::Request;
use axum::http::header::CONTENT_LENGTH;
use casemate_loan::Inflow;
use hyper::body::{Frame, SizeHint};

use crate::container::Container;
use crate::instance::Instance;
use crate::serving::{Allowance, BodyError, Breaches};

struct RequestBody {
    /// Gone once it has failed.
    inflow: Option<Inflow>,
    /// How much is still to come, if its length was declared.
    left: Option<u64>,
    allowance: Allowance,
    instance: Arc<Instance>,
    breaches: Arc<Breaches>,
}

pub(super) fn attach(
    request: &mut Request<Body>,
    inflow: Inflow,
    instance: &Arc<Instance>,
    breaches: &Arc<Breaches>,
    container: &Arc<Container>,
) {
    let declared = request.headers().get(CONTENT_LENGTH);
    let left = declared.and_then(|length| length.to_str().ok()?.parse().ok());
    *request.body_mut() = Body::new(RequestBody {
        inflow: Some(inflow),
        left,
        allowance: Allowance::of(request, left.unwrap_or(0), instance, breaches, container),
        instance: instance.clone(),
        breaches: breaches.clone(),
    });
}

impl RequestBody {
    fn admit(&mut self, bytes: Vec<u8>) -> Result<Frame<Bytes>, BodyError> {
        if let Err(breach) = self.allowance.spend(&bytes) {
            self.breaches.note(breach, &self.instance);
            return Err(BodyError::Breach(breach));
        }
        self.left = self
            .left
            .map(|left| left.saturating_sub(bytes.len() as u64));
        Ok(Frame::data(bytes.into()))
    }
}

impl HttpBody for RequestBody {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let Some(inflow) = &mut self.inflow else {
            return Poll::Ready(None);
        };
        let piece = ready!(inflow.poll_next(cx)).map_err(BodyError::Cancelled);
        let frame = piece.transpose().map(|piece| self.admit(piece?));
        if let Some(Err(_)) = frame {
            self.inflow = None;
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.inflow.as_ref().is_none_or(Inflow::has_ended)
    }

    fn size_hint(&self) -> SizeHint {
        match self.inflow {
            Some(_) => self.left.map(SizeHint::with_exact).unwrap_or_default(),
            None => SizeHint::with_exact(0),
        }
    }
}
