//! What a service runs, and the keys that mean nothing for a service of its kind.

use std::path::PathBuf;

use crate::error::{Result, quote};
use crate::files::{self, Static};
use crate::source::{Located, Location};
use crate::superseded::Superseded;
use crate::walk::{Table, Value};
use crate::{Config, scalar};

/// A service has exactly one of these.
pub(crate) const KINDS: [&str; 3] = ["package", "binary", "static"];

const ONLY_IF_STATIC: [&str; 3] = ["index", "fallback", "cache_control"];
const NOT_IF_STATIC: [(&str, &[&str]); 3] = [
    ("calls no procedure", &["grants", "rates", "tokens"]),
    (
        "runs none of the site's code, and reads only its own files",
        &[
            "read",
            "write",
            "paths",
            "env",
            "secrets",
            "syscalls",
            "templates",
            "settings",
        ],
    ),
    (
        "reads no body and has no handler",
        &["body_limit", "request_timeout"],
    ),
];
const ONLY_WITH_ROUTES: [&str; 3] = ["body_limit", "request_timeout", "stall_timeout"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Program {
    /// A cargo package, by a name that cannot be taken for an option.
    Package(String),
    Binary(PathBuf),
    /// Casemate's own service for files. It has routes, no binary and no other grant.
    Static(Static),
}

pub(crate) fn read(table: &Table<'_>, site: &Config) -> Result<Located<Program>> {
    let mut given = KINDS.into_iter().filter_map(|key| table.get(key));
    let Some(value) = given.next() else {
        let help = "add `package = \"NAME\"` for a cargo package, `binary = \"PATH\"`, or \
                    `static = \"DIRECTORY\"` to serve files";
        return Err(table.error("needs `package`, `binary` or `static`", help));
    };
    if let Some(rival) = given.next() {
        let (first, place, second) = (value.key(), value.location(), rival.key());
        let cause = format!("this service has both `{second}` and, at {place}, `{first}`");
        let help = "keep `package` for a cargo package, `binary` for a built program, or `static` \
                    for files";
        return Err(rival.error(cause, help));
    }
    Ok(value.locate(match value.key() {
        "package" => Program::Package(package(value)?),
        "binary" => Program::Binary(scalar::path(value, &site.directory)?.value),
        _ => Program::Static(files::read(value, table, site)?),
    }))
}

/// Refuses each key of service `name` that means nothing, or forgets it if that is an overlay's
/// doing.
pub(crate) fn drop_meaningless(
    table: &mut Table<'_>,
    name: &str,
    program: &Located<Program>,
    has_routes: bool,
    superseded: &mut Superseded,
) -> Result<()> {
    let is_static = matches!(program.value, Program::Static(_));
    let routes = table.get("routes").map(Value::location);
    let routes = routes.unwrap_or(table.location());
    if is_static && !has_routes {
        let help = "add a line such as `routes = [\"/static\"]`";
        return Err(routes.error("a static service needs `routes`", help));
    }

    let mut drop = |keys: &[&str], reason: &Location, subject: &str, help: &str| {
        for key in keys {
            if let Some(value) = table.get(key) {
                let (path, cause) = (["service", name, key], format!("{subject} no `{key}`"));
                superseded.drop_or_refuse(&path, value.location(), reason, cause, help)?;
                table.forget(key);
            }
        }
        Ok(())
    };
    if is_static {
        for (nature, keys) in NOT_IF_STATIC {
            let subject = format!("a static service {nature}, so it has");
            let help = "remove it, or move it to a service that has a `package`";
            drop(keys, &program.location, &subject, help)?;
        }
    } else {
        let help = "remove it, or move it to a service that has `static`";
        let subject = "a service without `static` serves no files, so it has";
        drop(&ONLY_IF_STATIC, &program.location, subject, help)?;
    }
    if !has_routes {
        let subject = "a service without routes gets no requests, so it has";
        let help = "remove this line, or add `routes`";
        drop(&ONLY_WITH_ROUTES, routes, subject, help)?;
    }
    Ok(())
}

fn package(value: Value<'_>) -> Result<String> {
    let text = value.text()?;
    let is_name = text.starts_with(|c: char| c.is_alphanumeric() || c == '_')
        && (text.chars()).all(|c| c.is_alphanumeric() || matches!(c, '-' | '_'));
    if !is_name {
        let cause = format!("{} cannot be the name of a cargo package", quote(text));
        let help = "give the `name` from the package's Cargo.toml, or use `binary` for a path";
        return Err(value.error(cause, help));
    }
    Ok(text.to_owned())
}
