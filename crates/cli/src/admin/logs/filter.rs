//! Whose a line is. This reads only the fields that the logger writes itself.

use crate::Result;

pub(crate) enum Filter {
    All,
    /// In the service log: a service's bare name, or a member's in full.
    Member(String),
    /// In the access log: the `service=` field.
    Requests(String),
}

impl Filter {
    pub(super) fn requests(name: &str) -> Result<Self> {
        let service = name.strip_prefix("service.").unwrap_or(name);
        if service.contains('.') {
            let help = "name a service, or give no name";
            return Err(format!("the access log names only services\nhelp: {help}").into());
        }
        Ok(Self::Requests(format!("service={service}")))
    }

    pub(super) fn keeps(&self, line: &[u8]) -> bool {
        let mut words = line.split(|&byte| byte == b' ');
        match self {
            Self::All => true,
            Self::Member(name) => words.nth(2).is_some_and(|member| names(name, member)),
            // From the end, because a client writes the fields before it.
            Self::Requests(field) => words.nth_back(1) == Some(field.as_bytes()),
        }
    }
}

pub(super) fn names(name: &str, member: &[u8]) -> bool {
    member == name.as_bytes() || member.strip_prefix(b"service.") == Some(name.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_belongs_to_its_writer_whatever_its_text_says() {
        let line = b"2026-03-04T05:06:07.080Z INFO service.echo service.null null";
        for (name, is_kept) in [
            ("echo", true),
            ("service.echo", true),
            ("null", false),
            ("ech", false),
        ] {
            assert_eq!(Filter::Member(name.into()).keeps(line), is_kept, "{name}");
        }
        let line =
            br#"::1 - - [t +0000] "GET /" 200 9 "-" "a service=null id=1" service=echo id=2"#;
        for (name, is_kept) in [("echo", true), ("service.echo", true), ("null", false)] {
            assert_eq!(
                Filter::requests(name).unwrap().keeps(line),
                is_kept,
                "{name}"
            );
        }
    }
}
