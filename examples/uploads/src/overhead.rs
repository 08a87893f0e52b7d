//! Bounds the memory that a malformed form can take.
//!
//! `Multipart` streams a field's content, but holds all that it reads while it looks for the first
//! boundary, or for the end of a field's headers. That could be all of `body_limit`.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use casemate::axum::body::{Body, Bytes};
use futures_util::StreamExt;

/// In bytes. It leaves room for what the parser reads ahead.
const LIMIT: usize = 8 << 20;

/// How much of a body has been read, and has not come out as a file's content.
#[derive(Clone, Default)]
pub(crate) struct Overhead(Arc<AtomicUsize>);

impl Overhead {
    /// Past the limit the body ends, so the form is refused as incomplete.
    pub(crate) fn limit(self, body: Body) -> Body {
        Body::from_stream(body.into_data_stream().take_while(move |chunk| {
            let length = chunk.as_ref().map_or(0, Bytes::len);
            ready(self.0.fetch_add(length, Relaxed) < LIMIT)
        }))
    }

    pub(crate) fn discount(&self, content: &[u8]) {
        self.0.fetch_sub(content.len(), Relaxed);
    }
}
