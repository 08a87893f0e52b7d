//! What went wrong with a template, and where. It never holds a value of the context.

use std::fmt;

use minijinja::ErrorKind;

use crate::{MAX_OUTPUT, MAX_STEPS};

/// Why a template cannot be parsed or rendered. It displays on one line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// What is wrong.
    pub cause: String,
    /// The template's name, and the line if one is known.
    pub place: Option<(String, Option<usize>)>,
    /// What to do about it.
    pub help: Option<&'static str>,
    is_denied: bool,
}

impl Error {
    /// Whether the template that was asked for is not among those granted.
    pub fn is_denied(&self) -> bool {
        self.is_denied
    }

    pub(crate) fn new(cause: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            place: None,
            help: None,
            is_denied: false,
        }
    }

    pub(crate) fn denied(name: &str) -> Self {
        Self {
            is_denied: true,
            ..Self::new(format!("the template {name:?} is not granted"))
        }
    }

    pub(crate) fn at(mut self, template: &str, line: Option<usize>) -> Self {
        self.place = Some((template.to_owned(), line));
        self
    }

    pub(crate) fn help(mut self, help: &'static str) -> Self {
        self.help = Some(help);
        self
    }

    /// From the engine's error, which holds the variables that were in use.
    pub(crate) fn from_engine(error: &minijinja::Error, template: &str) -> Self {
        // An error in an included template or a block is wrapped once for each level.
        let chain = std::iter::successors(Some(error), |&error| {
            std::error::Error::source(error)?.downcast_ref()
        });
        let placed = chain.clone().filter(|error| error.line().is_some()).last();
        explain(chain.last().unwrap_or(error)).at(
            placed.and_then(|error| error.name()).unwrap_or(template),
            placed.and_then(|error| error.line()),
        )
    }
}

/// Keeps the engine's own words only where they cannot quote a value.
fn explain(error: &minijinja::Error) -> Error {
    let kind = error.kind();
    let detail = error.detail().unwrap_or_default();
    let in_full = || match detail {
        "" => Error::new(kind.to_string()),
        _ => Error::new(format!("{kind}: {detail}")),
    };
    match kind {
        ErrorKind::OutOfFuel => Error::new(format!("it takes more than {MAX_STEPS} steps"))
            .help("show less on one page, or do the work in the handler"),
        ErrorKind::WriteFailure => {
            Error::new(format!("its output is over {} MiB", MAX_OUTPUT >> 20))
                .help("show less on one page")
        }
        ErrorKind::TemplateNotFound => {
            Error::new("it computes the name of a template that is not here")
                .help("grant every template that a computed name can lead to")
        }
        ErrorKind::UndefinedError => match detail {
            "" => in_full(),
            _ => Error::new(detail),
        }
        .help("check the spelling; if it may be absent, use `if` or the filter `default`"),
        ErrorKind::InvalidOperation if detail == "recursion limit exceeded" => {
            Error::new("its includes, macros and blocks nest too deeply")
                .help("look for one that leads back to itself")
        }
        ErrorKind::InvalidOperation if detail.starts_with("unable to calculate") => {
            Error::new("a calculation overflows, or divides by zero")
        }
        ErrorKind::SyntaxError if detail == "unexpected character" => in_full()
            .help("look inside the tag for a stray sign, a curly quote or a no-break space"),
        // The names in these are the template's own words.
        ErrorKind::SyntaxError
        | ErrorKind::UnknownFunction
        | ErrorKind::UnknownMethod
        | ErrorKind::UnknownBlock
        | ErrorKind::MissingArgument => in_full(),
        ErrorKind::InvalidOperation if detail.starts_with("Required block") => in_full(),
        // Past those above, the engine puts a value only between quotes.
        ErrorKind::InvalidOperation | ErrorKind::CannotUnpack
            if !detail.contains(['"', '\'', '`']) =>
        {
            in_full()
        }
        _ => Error::new(kind.to_string()),
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Some((template, Some(line))) => write!(f, "template {template}:{line}: ")?,
            Some((template, None)) => write!(f, "template {template}: ")?,
            None => {}
        }
        f.write_str(&self.cause)?;
        self.help.map_or(Ok(()), |help| write!(f, "; {help}"))
    }
}

impl std::error::Error for Error {}
