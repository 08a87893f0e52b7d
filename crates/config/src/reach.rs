//! What a service's jail has beyond the least: its directories, host paths, secrets and system calls.

use std::path::{Path, PathBuf};

use crate::data::Settings;
use crate::error::Result;
use crate::name::Name;
use crate::source::Located;
use crate::walk::{Table, Value};
use crate::{Config, scalar};

/// They travel to the service in one message, which this many of the largest half fill.
const MAX_SECRETS: usize = 128;

/// Its `read` and its `write`.
pub(crate) fn directories(table: &Table<'_>, site: &Config) -> Result<(Vec<Name>, Vec<Name>)> {
    let known = || site.directories.iter().map(|directory| &directory.name);
    let find = |item: Value<'_>| Name::find(item.text()?, "directory", known(), item);
    let write = table.list("write", find)?;
    let read = table.list("read", |item| match find(item)? {
        name if write.contains(&name) => {
            let cause = format!("directory `{name}` is in both `read` and `write`");
            Err(item.error(
                cause,
                "remove it from `read`; `write` lets a service read too",
            ))
        }
        name => Ok(name),
    })?;
    Ok((read, write))
}

/// A jail has a host path under the same name, and has none of the directories that `..` leaves.
pub(crate) fn path(item: Value<'_>, directory: &Path) -> Result<Located<PathBuf>> {
    let path = scalar::without_parents(&scalar::path(item, directory)?.value);
    if path.parent().is_none() {
        let cause = format!("`{}` may not have the host's root directory", item.key());
        let help = "name only the files or directories that the service needs";
        return Err(item.error(cause, help));
    }
    Ok(item.locate(path))
}

/// Those in its `secrets`, and then the rest of those that its `settings` name.
pub(crate) fn secrets(table: &Table<'_>, settings: &Settings, site: &Config) -> Result<Vec<Name>> {
    let known = || site.secrets.iter().map(|secret| &secret.name);
    let find = |item: Value<'_>| Name::find(item.text()?, "secret", known(), item);
    let mut names = table.list("secrets", find)?;
    let help = "remove some, or split the service";
    if names.len() > MAX_SECRETS {
        let cause = format!("`secrets` has more entries than the limit of {MAX_SECRETS}");
        return Err(table.require("secrets")?.error(cause, help));
    }
    for name in &settings.secrets {
        if !names.contains(name) {
            names.push(name.clone());
        }
    }
    if names.len() > MAX_SECRETS {
        let cause = format!(
            "with those in `settings`, the service has more secrets than the limit of {MAX_SECRETS}"
        );
        return Err(settings.location.error(cause, help));
    }
    Ok(names)
}

/// Only the launcher knows which names there are, and which it allows.
pub(crate) fn syscall(item: Value<'_>) -> Result<Located<String>> {
    Ok(item.locate(item.text()?.to_owned()))
}
