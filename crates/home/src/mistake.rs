//! What is wrong with a certificate or a file, and the fix. None of it quotes a file.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mistake {
    pub cause: String,
    pub help: String,
}

impl Mistake {
    pub fn new(cause: impl fmt::Display, help: impl fmt::Display) -> Self {
        Self {
            cause: cause.to_string(),
            help: help.to_string(),
        }
    }

    pub fn at(&self, location: &str) -> String {
        format!("{}\n  --> {location}\nhelp: {}", self.cause, self.help)
    }
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\nhelp: {}", self.cause, self.help)
    }
}
