//! The limits that a request can pass.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use axum::http::StatusCode;
use casemate_wire::control::ServiceSettings;

use super::form::MAX_STRETCH;
use crate::instance::Instance;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Breach {
    #[error("the request's body is larger than the limit")]
    TooLarge,
    #[error(
        "a multipart form's preamble, or the headers of one of its parts, passed {MAX_STRETCH} bytes"
    )]
    MalformedForm,
    #[error("the client stopped sending the request's body")]
    NotSending,
    #[error("the client sent the request's body too slowly")]
    TooSlow,
    #[error("the client stopped taking the response")]
    NotTaking,
    #[error("the handler did not begin its response in time")]
    Late,
}

impl Breach {
    pub(crate) fn status(self) -> StatusCode {
        match self {
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::MalformedForm => StatusCode::BAD_REQUEST,
            Self::NotSending | Self::TooSlow | Self::NotTaking => StatusCode::REQUEST_TIMEOUT,
            // Clients and balancers repeat a request after a 503, and this one may have taken effect.
            Self::Late => StatusCode::GATEWAY_TIMEOUT,
        }
    }

    #[cold]
    fn log(self, settings: &ServiceSettings) {
        let limits = &settings.limits;
        let (key, value) = match self {
            Self::TooLarge => ("body_limit", format!("{} bytes", limits.body)),
            // No key raises this one.
            Self::MalformedForm => return tracing::info!("{self}"),
            Self::TooSlow => {
                let help =
                    "to allow it, lower `min_rate` or raise `min_rate_grace` on its listener";
                return tracing::info!("{self}\nhelp: {help}");
            }
            Self::Late => ("request_timeout", format!("{:?}", limits.request_timeout)),
            _ => ("stall_timeout", format!("{:?}", limits.stall_timeout)),
        };
        let (service, location) = (&settings.name, &settings.location);
        let text = format_args!(
            "{self}: `{key}` is {value}\n  --> {location}\n\
             help: to allow more, raise `{key}` under [service.{service}]"
        );
        match self {
            Self::Late => tracing::error!("{text}"),
            Self::TooLarge => tracing::warn!("{text}"),
            // Any client that loses its network causes one.
            _ => tracing::info!("{text}"),
        }
    }
}

/// Those of one request.
#[derive(Default)]
pub(crate) struct Breaches {
    /// Saves a request that has none the lock.
    has_any: AtomicBool,
    /// The first, and whether the handler is to be dropped.
    noted: Mutex<(Option<Breach>, bool)>,
}

impl Breaches {
    /// Notes and logs that a limit has been passed.
    #[cold]
    pub(crate) fn note(&self, breach: Breach, instance: &Instance) {
        let mut noted = self.lock();
        let (first, is_late) = *noted;
        // A handler that is dropped is worth a line, even after another breach.
        let drops_handler = breach == Breach::Late && !is_late;
        if first.is_none() || drops_handler {
            *noted = (first.or(Some(breach)), drops_handler);
            drop(noted);
            self.has_any.store(true, Ordering::Relaxed);
            breach.log(&instance.settings());
        }
    }

    pub(crate) fn first(&self) -> Option<Breach> {
        self.has_any().then(|| self.lock().0)?
    }

    pub(crate) fn is_late(&self) -> bool {
        self.has_any() && self.lock().1
    }

    /// For the connection's next request.
    pub(crate) fn clear(&self) {
        if self.has_any() {
            self.has_any.store(false, Ordering::Relaxed);
            *self.lock() = (None, false);
        }
    }

    fn has_any(&self) -> bool {
        self.has_any.load(Ordering::Relaxed)
    }

    fn lock(&self) -> MutexGuard<'_, (Option<Breach>, bool)> {
        self.noted.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
