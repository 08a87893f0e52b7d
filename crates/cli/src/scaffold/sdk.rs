//! Where a project gets the `casemate` crate from.

use std::fs;
use std::path::Path;

use toml_edit::{DocumentMut, InlineTable, Value};

use super::shown;
use crate::Result;

/// The SDK's crate, from the repository's root.
const CRATE: &str = "crates/service-sdk";
const HELP: &str = "help: give `--sdk` the path of a checkout of Casemate, or its git URL";

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Sdk {
    /// The crate's directory, absolute.
    Path(String),
    /// `reference` is a key of cargo's, such as `rev`, and its value.
    Git {
        url: String,
        reference: Option<(String, String)>,
    },
}

impl Sdk {
    /// What `--sdk` names, or else where this command was built from.
    pub(super) fn choose(flag: Option<&str>) -> Result<Self> {
        match flag {
            Some(text) if text.contains("://") => Self::at_url(text),
            Some(text) => Self::at_path(text),
            None => Self::recorded(
                env!("CASEMATE_SDK_PATH"),
                env!("CASEMATE_SDK_URL"),
                env!("CASEMATE_SDK_REVISION"),
            ),
        }
    }

    /// The value of `casemate` in a table of dependencies.
    pub(super) fn dependency(&self) -> Value {
        let pairs = match self {
            Self::Path(path) => vec![("path", path)],
            Self::Git { url, reference } => {
                let reference = reference.iter().map(|(key, value)| (&**key, value));
                [("git", url)].into_iter().chain(reference).collect()
            }
        };
        InlineTable::from_iter(pairs).into()
    }

    fn recorded(path: &str, url: &str, revision: &str) -> Result<Self> {
        if !url.is_empty() {
            return Self::at_url(&format!("{url}#{revision}"));
        }
        if path.is_empty() {
            return Err(format!("this command does not know where its source is\n{HELP}").into());
        }
        find_crate(Path::new(path)).map(Self::Path).ok_or_else(|| {
            let path = shown(path);
            format!("this command was built in {path}, and the SDK cannot be read there\n{HELP}")
                .into()
        })
    }

    fn at_path(text: &str) -> Result<Self> {
        if let Some(path) = find_crate(Path::new(text)) {
            return Ok(Self::Path(path));
        }
        // Cargo does not take git's short form. It is not quoted, as it may have a password.
        if text.contains('@') && text.contains(':') {
            return Err("`--sdk` is neither a directory with the SDK nor a URL\n\
                        help: write `git@HOST:PATH` as `ssh://git@HOST/PATH`"
                .into());
        }
        Err(format!("there is no crate `casemate` in {}\n{HELP}", shown(text)).into())
    }

    /// No error quotes it, as it may have a password.
    fn at_url(text: &str) -> Result<Self> {
        let (url, revision) = text.split_once('#').unwrap_or((text, ""));
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let user = authority.rsplit_once('@').map(|(user, _)| user);
        if user.is_some_and(|user| scheme != "ssh" || user.contains(':')) || url.contains('?') {
            return Err(
                "the SDK's URL has a user, a password or a query, which Cargo.toml would \
                        show to all who read it\n\
                        help: leave that out; cargo asks git's credential helper"
                    .into(),
            );
        }
        if !["https", "http", "ssh", "git", "file"].contains(&scheme)
            || (authority.is_empty() && scheme != "file")
            || path.is_empty()
            || text.contains(char::is_control)
        {
            return Err("the SDK's URL does not name a git repository\n\
                        help: write it as `https://HOST/PATH`, `ssh://git@HOST/PATH` or \
                        `file:///PATH`, and add `#REVISION` for a commit or a tag"
                .into());
        }
        Ok(Self::Git {
            url: url.to_owned(),
            reference: (!revision.is_empty()).then(|| ("rev".into(), revision.into())),
        })
    }
}

/// `given` is the repository, or the crate itself.
fn find_crate(given: &Path) -> Option<String> {
    let is_sdk = |directory: &Path| {
        let manifest = fs::read_to_string(directory.join("Cargo.toml")).ok()?;
        let manifest: DocumentMut = manifest.parse().ok()?;
        Some(manifest.get("package")?.get("name")?.as_str()? == "casemate")
    };
    let mut candidates = [given.join(CRATE), given.to_owned()].into_iter();
    let found = candidates.find(|directory| is_sdk(directory) == Some(true))?;
    Some(found.canonicalize().ok()?.to_str()?.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recorded_source_is_used_or_else_the_flag_is_named() {
        let sdk = Sdk::recorded("", "https://a.test/r", "1478c24").unwrap();
        let expected = r#"{ git = "https://a.test/r", rev = "1478c24" }"#;
        assert_eq!(sdk.dependency().to_string(), expected);

        let emptied = tempfile::tempdir().unwrap();
        for path in ["", emptied.path().to_str().unwrap()] {
            let error = Sdk::recorded(path, "", "").unwrap_err();
            assert!(error.to_string().contains("`--sdk`"), "{error}");
        }
    }

    #[test]
    fn a_url_is_checked_and_never_quoted() {
        for url in ["ssh://git@a.test/r", "file:///r", "https://a.test/r#v1"] {
            Sdk::choose(Some(url)).unwrap();
        }
        for url in [
            "https://ann:hidden@a.test/r",
            "https://hidden@a.test/r",
            "ssh://ann:hidden@a.test/r",
            "https://a.test/r?token=hidden",
            "ann:hidden@a.test:r",
            "ftp://a.test/hidden",
            "https://hidden",
            "https:///hidden",
        ] {
            let error = Sdk::choose(Some(url)).unwrap_err().to_string();
            assert!(!error.contains("hidden") && error.contains("help: "));
        }
    }
}
