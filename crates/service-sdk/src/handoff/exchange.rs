//! One request and its response. hyper does not say how far they have come, so their bodies do.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::body::{Body, HttpBody};
use axum::extract::DefaultBodyLimit;
use axum::http::header::{CONNECTION, EXPECT};
use axum::http::{HeaderValue, Request, Response, StatusCode};
use hyper::body::Incoming;
use tokio::time::Instant;

use super::bodies::{RequestBody, ResponseBody};
use super::form::FormScanner;
use super::limits::Breach;
use crate::instance::Instance;

/// Logged for a request whose client left before there was a response, as other servers do.
const CLIENT_LEFT: u16 = 499;

/// What axum's extractors allow unless they are told otherwise.
const AXUM_LIMIT: u64 = 2 * 1024 * 1024;

/// The connection's current exchange.
pub(super) struct Exchange {
    pub instance: Arc<Instance>,
    progress: Mutex<Progress>,
    // These three are outside the lock, because quick requests use them too.
    sequence: AtomicU32,
    /// The service's last poll of the request's body found nothing. It may not be waiting for more:
    /// `Multipart` polls until then, and goes on with what it has.
    is_awaited: AtomicBool,
    has_breach: AtomicBool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Progress {
    pub stage: Stage,
    pub status: u16,
    pub body_bytes: u64,
    /// When the service last took a piece of the request's body.
    pub last_taken: Option<Instant>,
    /// The first limit that was passed.
    pub breach: Option<Breach>,
    /// The handler is to be dropped.
    pub is_late: bool,
    /// The rest of the request's body will not be read.
    abandoned: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Stage {
    #[default]
    Handling,
    /// The response has begun.
    Producing,
    /// hyper has the whole response, though it may not have written it.
    Produced,
}

impl Exchange {
    pub(super) fn new(instance: Arc<Instance>) -> Arc<Self> {
        Arc::new(Self {
            instance,
            progress: Mutex::default(),
            sequence: 0.into(),
            is_awaited: false.into(),
            has_breach: false.into(),
        })
    }

    /// Starts over, for a request that hyper is about to read. The status stands if it refuses it.
    pub(super) fn reset(&self, sequence: u32) {
        self.sequence.store(sequence, Ordering::Relaxed);
        self.is_awaited.store(false, Ordering::Relaxed);
        self.has_breach.store(false, Ordering::Relaxed);
        *self.lock() = Progress {
            status: StatusCode::BAD_REQUEST.as_u16(),
            ..Progress::default()
        };
    }

    pub(super) fn progress(&self) -> Progress {
        *self.lock()
    }

    pub(super) fn sequence(&self) -> u32 {
        self.sequence.load(Ordering::Relaxed)
    }

    /// Puts the request's body under the limit. One that is declared larger is a breach at once.
    pub(super) fn begin(self: &Arc<Self>, mut request: Request<Incoming>) -> Request<Body> {
        self.lock().status = CLIENT_LEFT;
        if request.body().is_end_stream() {
            return request.map(|_| Body::empty());
        }
        let limit = self.instance.body_limit();
        if request.body().size_hint().lower() > limit {
            self.breach(Breach::TooLarge);
        }
        // Not disabled, because axum's limit is also what bounds a body after decompression.
        if limit != AXUM_LIMIT {
            DefaultBodyLimit::max(limit.try_into().unwrap_or(usize::MAX)).apply(&mut request);
        }
        let held_back = request.headers().contains_key(EXPECT);
        let (exchange, sequence) = (self.clone(), self.sequence());
        let form = FormScanner::of(request.headers());
        request
            .map(|body| RequestBody::new(body, held_back, limit, form, exchange, sequence))
            .map(Body::new)
    }

    pub(super) fn respond(
        self: &Arc<Self>,
        mut response: Response<Body>,
    ) -> Response<ResponseBody> {
        let mut progress = self.lock();
        progress.stage = Stage::Producing;
        progress.status = response.status().as_u16();
        if progress.abandoned {
            response
                .headers_mut()
                .insert(CONNECTION, HeaderValue::from_static("close"));
        }
        let exchange = self.clone();
        response.map(|body| ResponseBody { body, exchange })
    }

    /// Notes and logs that a limit has been passed.
    #[cold]
    pub(super) fn breach(&self, breach: Breach) {
        let mut progress = self.lock();
        // A handler that is dropped is worth a line, even after another breach.
        let drops_handler = breach == Breach::Late && !progress.is_late;
        progress.is_late |= drops_handler;
        if progress.breach.is_none() || drops_handler {
            progress.breach.get_or_insert(breach);
            drop(progress);
            self.has_breach.store(true, Ordering::Relaxed);
            breach.log(&self.instance.settings());
        }
    }

    /// The progress, if a limit has been passed.
    pub(super) fn breached(&self) -> Option<Progress> {
        let has_breach = self.has_breach.load(Ordering::Relaxed);
        has_breach.then(|| self.progress())
    }

    pub(super) fn is_awaited(&self) -> bool {
        self.is_awaited.load(Ordering::Relaxed)
    }

    pub(super) fn set_awaited(&self, sequence: u32, is_awaited: bool) {
        if sequence == self.sequence() {
            self.is_awaited.store(is_awaited, Ordering::Relaxed);
        }
    }

    pub(super) fn taken(&self, sequence: u32) {
        if sequence == self.sequence() {
            self.lock().last_taken = Some(Instant::now());
        }
    }

    pub(super) fn abandon(&self, sequence: u32) {
        self.lock().abandoned |= sequence == self.sequence();
    }

    pub(super) fn sent(&self, bytes: usize) {
        self.lock().body_bytes += bytes as u64;
    }

    pub(super) fn produced(&self) {
        self.lock().stage = Stage::Produced;
    }

    fn lock(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
