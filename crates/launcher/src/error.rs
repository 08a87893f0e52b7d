//! What the launcher tells the operator when it cannot go on.

use std::fmt::{self, Display};
use std::io;

#[derive(Clone, Debug)]
pub struct Error {
    pub cause: String,
    pub help: Option<String>,
    /// In the config, as `file:line`.
    pub location: Option<String>,
}

impl Error {
    pub(crate) fn new(cause: impl Display) -> Self {
        Self {
            cause: cause.to_string(),
            help: None,
            location: None,
        }
    }

    pub(crate) fn help(mut self, help: impl Display) -> Self {
        self.help = Some(help.to_string());
        self
    }

    pub(crate) fn at(mut self, location: &Option<String>) -> Self {
        self.location.clone_from(location);
        self
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        self.location
            .iter()
            .try_for_each(|location| write!(f, "\n  --> {location}"))?;
        self.help
            .iter()
            .try_for_each(|help| write!(f, "\nhelp: {help}"))
    }
}

impl std::error::Error for Error {}

/// Names the step that a system call belongs to.
pub(crate) trait Step<T> {
    /// `action` completes "cannot …".
    fn step(self, action: impl Display) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> Step<T> for Result<T, E> {
    fn step(self, action: impl Display) -> Result<T, Error> {
        self.map_err(|error| Error::new(format_args!("cannot {action}: {}", error.into())))
    }
}
