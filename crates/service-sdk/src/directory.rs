//! The directories that a service is granted.

use std::path::PathBuf;

use crate::{Result, instance};

/// The path of `[directory.NAME]`, which the config lists in this service's `read` or `write`.
///
/// It works anywhere, and in `main` before [`serve`](crate::serve).
///
/// ```no_run
/// # fn main() -> casemate::Result<()> {
/// let uploads = casemate::directory("uploads")?;
/// std::fs::write(uploads.join("hello.txt"), "Hello")?;
/// # Ok(())
/// # }
/// ```
///
/// # Errors
///
/// If it is not granted, or the program was not started by the launcher.
pub fn directory(name: &str) -> Result<PathBuf> {
    let instance = instance::current()?;
    if let Some(path) = instance.directory(name) {
        return Ok(path.into());
    }
    let settings = instance.settings();
    let denied = Denied {
        service: settings.name.clone(),
        location: settings.location.clone(),
        name: name.to_owned(),
    };
    Err(denied.into())
}

#[derive(Debug, thiserror::Error)]
#[error(
    "service `{service}` may not use directory `{name}`\n  --> {location}\n\
     help: add \"{name}\" to `read` or `write` under [service.{service}], \
     and declare [directory.{name}]"
)]
struct Denied {
    service: String,
    location: String,
    name: String,
}
