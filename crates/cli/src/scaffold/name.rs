//! What a new service may be called. Its name is also its crate's, its route's and its template's.

use super::shown;
use crate::Result;

/// The config's limit on a name.
const MAX_NAME: usize = 64;

const KEYWORDS: &str = "abstract as async await become box break const continue crate do dyn else \
    enum extern false final fn for gen if impl in let loop macro match mod move mut override priv \
    pub ref return self static struct super trait true try type typeof unsafe unsized use virtual \
    where while yield";
const BUILT_IN: &str = "alloc core proc_macro std test";
/// Beside the binaries, in `target/debug`.
const CARGO_DIRECTORIES: &str = "build deps examples incremental";

pub(super) fn check(name: &str) -> Result<()> {
    let is_allowed = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_');
    if name.len() > MAX_NAME
        || !name.starts_with(|c: char| c.is_ascii_lowercase())
        || !name.chars().all(is_allowed)
    {
        return Err(format!(
            "`{}` cannot be a service's name\nhelp: use up to {MAX_NAME} lower-case ASCII letters, \
             digits, `-` and `_`, beginning with a letter",
            shown(name)
        )
        .into());
    }
    for (names, what) in [
        (KEYWORDS, "a Rust keyword"),
        (BUILT_IN, "one of Rust's own crates"),
        (CARGO_DIRECTORIES, "one of cargo's build directories"),
    ] {
        check_unused(name, names.split(' '), what)?;
    }
    Ok(())
}

/// `what` is any one of `taken`. Rust spells `-` as `_`, so they count as the same.
pub(super) fn check_unused<'a>(
    name: &str,
    mut taken: impl Iterator<Item = &'a str>,
    what: &str,
) -> Result<()> {
    let spelt = name.replace('-', "_");
    match taken.find(|other| other.replace('-', "_") == spelt) {
        None => Ok(()),
        Some(other) => Err(format!(
            "`{other}` is the name of {what}\nhelp: choose another, such as `{name}-pages`; its \
             route can be changed afterwards"
        )
        .into()),
    }
}
