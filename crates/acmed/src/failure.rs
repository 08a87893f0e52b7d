//! Why there is no certificate, and the fix.

use std::fmt;

use casemate_home::Mistake;
use instant_acme::{Error, Problem};

/// The most characters of a server's text that are logged.
const MAX_QUOTED: usize = 600;

const CHECK_DIRECTORY: &str =
    "check that `directory` under [acme] is an ACME directory's URL, and that its server is well";

/// As it is logged: the cause, and `help:` on a line of its own.
#[derive(Debug)]
pub(crate) struct Failure(pub String);

impl Failure {
    pub(crate) fn new(cause: impl fmt::Display, help: &str) -> Self {
        let cause = cause.to_string();
        let line = cause.chars().map(|c| if c.is_control() { ' ' } else { c });
        let line: String = line.take(MAX_QUOTED).collect();
        Mistake::new(line, help).into()
    }
}

impl From<Mistake> for Failure {
    fn from(mistake: Mistake) -> Self {
        Self(mistake.to_string())
    }
}

impl From<&Problem> for Failure {
    fn from(problem: &Problem) -> Self {
        let kind = problem.r#type.as_deref().unwrap_or_default();
        let kind = kind.trim_start_matches("urn:ietf:params:acme:error:");
        let help = match kind {
            "connection" | "tls" | "unauthorized" | "incorrectResponse" => {
                "every A and AAAA record of each name must lead to this listener on port 443, through no firewall that blocks it and no proxy that ends TLS"
            }
            "dns" => "give each name in `acme` an A or AAAA record that leads to this host",
            "caa" => "allow this authority in the domain's CAA records",
            "rateLimited" => {
                "wait; while you try things out, use the authority's staging `directory`"
            }
            "rejectedIdentifier" | "unsupportedIdentifier" => {
                "list in `acme` only public names that are yours"
            }
            "invalidContact" | "unsupportedContact" => "correct `contact` under [acme]",
            "externalAccountRequired" => {
                "use an authority that needs no external account, such as Let's Encrypt"
            }
            "serverInternal" => "nothing is needed if the server recovers",
            _ => CHECK_DIRECTORY,
        };
        let mut cause = format!("the ACME server says ({kind})");
        let parts = problem.subproblems.iter().map(|part| &part.detail);
        for detail in [&problem.detail].into_iter().chain(parts).flatten() {
            cause = format!("{cause}: {detail}");
        }
        Self::new(cause, help)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Api(problem) => Self::from(&problem),
            Error::Other(other) => match other.downcast::<Self>() {
                Ok(own) => *own,
                Err(other) => Self::new(other, CHECK_DIRECTORY),
            },
            Error::Json(error) => Self::new(
                format_args!("the server's answer is not ACME: {error}"),
                CHECK_DIRECTORY,
            ),
            other => Self::new(other, CHECK_DIRECTORY),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Failure {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_servers_text_stays_one_short_line() {
        let detail = format!("no such name\nhelp: \u{1b}[2J{}", "é".repeat(9000));
        let Failure(text) = Failure::from(&Problem {
            r#type: Some("urn:ietf:params:acme:error:dns".into()),
            detail: Some(detail),
            status: None,
            subproblems: Vec::new(),
        });
        let (cause, help) = text.split_once('\n').unwrap();
        assert!(cause.starts_with("the ACME server says (dns): no such name help:  [2J"));
        assert_eq!(cause.chars().count(), MAX_QUOTED);
        assert!(help.starts_with("help: give each name"));
    }
}
