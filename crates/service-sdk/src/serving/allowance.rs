//! The limits on a request's body.

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::{Request, StatusCode};
use casemate_loan::Cancelled;

use super::form::FormScanner;
use super::{Breach, Breaches};
use crate::container::Container;
use crate::instance::Instance;

/// What axum's extractors allow unless they are told otherwise.
const AXUM_LIMIT: u64 = 2 * 1024 * 1024;

/// Why a request's body could not be read. It is always the client's doing.
#[derive(Debug, thiserror::Error)]
pub(crate) enum BodyError {
    #[error(transparent)]
    Breach(Breach),
    #[error(transparent)]
    Broken(hyper::Error),
    #[error(transparent)]
    Cancelled(Cancelled),
}

impl BodyError {
    pub(crate) fn status(&self) -> StatusCode {
        match self {
            Self::Breach(breach) => breach.status(),
            Self::Broken(_) | Self::Cancelled(_) => StatusCode::BAD_REQUEST,
        }
    }
}

/// What the rest of a body may be.
pub(crate) struct Allowance {
    bytes: u64,
    form: Option<Box<FormScanner>>,
    container: Arc<Container>,
}

impl Allowance {
    /// A body that is `declared` larger than the limit is a breach at once.
    pub(crate) fn of<B>(
        request: &mut Request<B>,
        declared: u64,
        instance: &Instance,
        breaches: &Breaches,
        container: &Arc<Container>,
    ) -> Self {
        let bytes = instance.body_limit();
        if declared > bytes {
            breaches.note(Breach::TooLarge, instance);
        }
        // Not disabled, because axum's limit is also what bounds a body after decompression.
        if bytes != AXUM_LIMIT {
            DefaultBodyLimit::max(bytes.try_into().unwrap_or(usize::MAX)).apply(request);
        }
        let form = FormScanner::of(request.headers());
        let container = container.clone();
        Self {
            bytes,
            form,
            container,
        }
    }

    /// Takes the next bytes of the body.
    pub(crate) fn spend(&mut self, bytes: &[u8]) -> Result<(), Breach> {
        self.container.received(bytes.len());
        let left = self.bytes.checked_sub(bytes.len() as u64);
        self.bytes = left.ok_or(Breach::TooLarge)?;
        self.form.as_mut().map_or(Ok(()), |form| form.scan(bytes))
    }
}
