//! What the launcher has last told this service about itself, for code that has no request.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use casemate_wire::control::ServiceSettings;

use crate::Result;

static LATEST: Mutex<Option<Arc<ServiceSettings>>> = Mutex::new(None);

pub(crate) fn latest() -> Result<Arc<ServiceSettings>> {
    let mut latest = lock();
    Ok(match &*latest {
        Some(settings) => settings.clone(),
        None => latest
            .insert(Arc::new(casemate_child::first_settings()?))
            .clone(),
    })
}

/// Public only for this crate's tests, which play the launcher.
pub fn replace(settings: ServiceSettings) {
    *lock() = Some(Arc::new(settings));
}

fn lock() -> MutexGuard<'static, Option<Arc<ServiceSettings>>> {
    LATEST.lock().unwrap_or_else(PoisonError::into_inner)
}
