//! What a service runs, and the keys that mean nothing for a service of its kind.

use std::path::PathBuf;

use crate::command::{self, Command};
use crate::error::{Result, quote};
use crate::files::{self, Static};
use crate::source::{Located, Location};
use crate::superseded::Superseded;
use crate::walk::{Table, Value};
use crate::{Config, scalar};

/// A service has exactly one of these.
pub(crate) const KINDS: [&str; 4] = ["package", "binary", "static", "command"];

const ONLY_IF_STATIC: [&str; 3] = ["index", "fallback", "cache_control"];
const NOT_IF_STATIC: [(&str, &[&str]); 4] = [
    ("neither calls nor is called", &["calls", "internal_routes"]),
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
            "egress",
            "templates",
            "settings",
        ],
    ),
    (
        "reads no body and has no handler",
        &["body_limit", "budget", "request_timeout"],
    ),
];
const NOT_IF_COMMAND: [&str; 5] = ["grants", "rates", "tokens", "templates", "settings"];
const NOT_IF_FILTER: [(&str, &[&str]); 3] = [
    (
        "runs its handlers for any path that a client asks for",
        &["internal_routes"],
    ),
    ("is sent only a request's head", &["body_limit"]),
    ("is on the listeners that name it", &["listeners"]),
];
const ONLY_WITH_REQUESTS: [&str; 4] = [
    "body_limit",
    "request_timeout",
    "stall_timeout",
    "concurrency",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Program {
    /// A cargo package, by a name that cannot be taken for an option.
    Package(String),
    Binary(PathBuf),
    /// Casemate's own service for files. It has routes, no binary and no other grant.
    Static(Static),
    /// An existing HTTP server. It has routes, and no procedures, templates or settings.
    Command(Command),
}

pub(crate) fn read(table: &Table<'_>, site: &Config) -> Result<Located<Program>> {
    let mut given = KINDS.into_iter().filter_map(|key| table.get(key));
    let Some(value) = given.next() else {
        let help = "add `package = \"NAME\"` for a cargo package, `binary = \"PATH\"`, \
                    `static = \"DIRECTORY\"` to serve files, or `command` for an existing server";
        return Err(table.error("needs `package`, `binary`, `static` or `command`", help));
    };
    if let Some(rival) = given.next() {
        let (first, place, second) = (value.key(), value.location(), rival.key());
        let cause = format!("this service has both `{second}` and, at {place}, `{first}`");
        let help = "keep `package` for a cargo package, `binary` for a built program, `static` \
                    for files, or `command` for an existing server";
        return Err(rival.error(cause, help));
    }
    Ok(value.locate(match value.key() {
        "package" => Program::Package(package(value)?),
        "binary" => Program::Binary(scalar::path(value, &site.directory)?.value),
        "command" => Program::Command(command::read(value, table, site)?),
        _ => Program::Static(files::read(value, table, site)?),
    }))
}

/// Refuses each key of service `name` that means nothing, or forgets it if that is an overlay's
/// doing. `filter_at` is a line that names it as a filter.
pub(crate) fn drop_meaningless(
    table: &mut Table<'_>,
    name: &str,
    program: &Located<Program>,
    has_routes: bool,
    filter_at: Option<&Location>,
    superseded: &mut Superseded,
) -> Result<()> {
    let is_static = matches!(program.value, Program::Static(_));
    let is_command = matches!(program.value, Program::Command(_));
    let routes = table.get("routes").map(Value::location);
    let routes = routes.unwrap_or(table.location());
    // A filter of the wrong kind is refused where it is named.
    let is_idle = !has_routes && filter_at.is_none();
    if is_static && is_idle {
        let help = "add a line such as `routes = [\"/static\"]`";
        return Err(routes.error("a static service needs `routes`", help));
    }
    if is_command && is_idle {
        let help = "add a line such as `routes = [\"/legacy\"]`";
        return Err(routes.error("a service with `command` needs `routes`", help));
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
    if is_command {
        let subject = "a service with `command` does not use Casemate's library, so it has";
        let help = "remove it; such a server takes `env`, `secrets`, `paths` and directories";
        drop(&NOT_IF_COMMAND, &program.location, subject, help)?;
        let instead = "remove it; such a server is held by `request_timeout` and `cpu_limit`";
        drop(&["budget"], &program.location, subject, instead)?;
        drop(
            &["calls", "internal_routes"],
            &program.location,
            subject,
            help,
        )?;
    } else {
        let subject = "a service without `command` has";
        let help = "remove it; `paths` lets a service read a directory of the host";
        drop(&["code"], &program.location, subject, help)?;
    }
    if let Some(reason) = filter_at.filter(|_| !has_routes) {
        for (nature, keys) in NOT_IF_FILTER {
            let subject = format!("a filter {nature}, so it has");
            drop(keys, reason, &subject, "remove this line")?;
        }
    }
    if !has_routes {
        let (subject, keys) = ("a service without routes has", &crate::cross_site::KEYS);
        drop(
            keys,
            routes,
            subject,
            "move it to the service that has the route",
        )?;
    }
    if is_idle {
        let subject = "a service without routes gets no requests, so it has";
        let help = "remove this line, or add `routes`";
        drop(&ONLY_WITH_REQUESTS, routes, subject, help)?;
        drop(&["budget"], routes, subject, help)?;
    } else {
        let subject = "a service that gets requests is always running, so it has";
        let help = "move that work to a service of its own, which has no routes";
        drop(
            &crate::schedule::KEYS,
            filter_at.unwrap_or(routes),
            subject,
            help,
        )?;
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
