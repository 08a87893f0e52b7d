//! Why a tree is refused: every mistake in it, each with its place and its fix.

use std::fmt;

/// How many mistakes are shown in full. `casemate publish` shows a failed member's last 40 lines.
const MAX_IN_FULL: usize = 12;
/// How many more have their places listed.
const MAX_LISTED: usize = 100;

/// The mistakes in a tree, of which there is at least one.
#[derive(Debug)]
pub struct Error(Vec<Mistake>);

#[derive(Debug)]
pub(crate) struct Mistake {
    pub cause: String,
    /// As `file` or `file:line`.
    pub location: String,
    pub help: Option<String>,
}

impl Mistake {
    pub(crate) fn new(cause: impl fmt::Display, location: &str, help: impl fmt::Display) -> Self {
        Self {
            cause: cause.to_string(),
            location: location.to_owned(),
            help: Some(help.to_string()),
        }
    }
}

impl Error {
    pub(crate) fn unless_empty(mistakes: Vec<Mistake>) -> Result<(), Self> {
        match mistakes.is_empty() {
            true => Ok(()),
            false => Err(Self(mistakes)),
        }
    }

    /// The report, in parts that each read as one error.
    pub(crate) fn parts(&self) -> impl Iterator<Item = String> {
        let (shown, rest) = self.0.split_at(self.0.len().min(MAX_IN_FULL));
        let places: Vec<_> = (rest.iter().take(MAX_LISTED))
            .map(|mistake| mistake.location.as_str())
            .collect();
        let more = (!rest.is_empty()).then(|| {
            let cut = if rest.len() > MAX_LISTED { ", …" } else { "" };
            format!("and {} more, at {}{cut}", rest.len(), places.join(", "))
        });
        shown.iter().map(Mistake::to_string).chain(more)
    }
}

impl From<Mistake> for Error {
    fn from(mistake: Mistake) -> Self {
        Self(vec![mistake])
    }
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n  --> {}", self.cause, self.location)?;
        (self.help.iter()).try_for_each(|help| write!(f, "\nhelp: {help}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.parts().collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for Error {}
