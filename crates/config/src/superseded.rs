//! Keys that mean nothing, because of another key.
//!
//! An overlay cannot remove a key. So where it is the overlay that takes a key's meaning away, as
//! by changing a database's engine, the key is dropped. Anywhere else it is a mistake.

use std::fmt::Display;

use crate::error::Result;
use crate::source::Location;

/// Those that were dropped, each as its path from the root.
#[derive(Default)]
pub(crate) struct Superseded(pub(crate) Vec<Vec<String>>);

impl Superseded {
    /// The key at `path` and `location` means nothing, because of the line at `reason`.
    pub(crate) fn drop_or_refuse(
        &mut self,
        path: &[&str],
        location: &Location,
        reason: &Location,
        cause: impl Display,
        help: impl Display,
    ) -> Result<()> {
        if location.is_in_overlay() || !reason.is_in_overlay() {
            return Err(location.error(cause, help));
        }
        self.0
            .push(path.iter().copied().map(String::from).collect());
        Ok(())
    }
}
