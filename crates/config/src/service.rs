//! `[service.NAME]`: a program, the requests that it gets, and all that it may reach.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use casemate_route::Route;
use casemate_wire::control::RequestLimits;

use crate::data::{self, Settings};
use crate::error::Result;
use crate::grant::{self, Grant};
use crate::name::Name;
use crate::program::{self, Program};
use crate::source::{Located, Location};
use crate::superseded::Superseded;
use crate::walk::{Keys, Table, Value};
use crate::{Config, after, environment, rate, reach, remote, routes, scalar, templates};

const KEYS: Keys = &[
    r#"package = "my-service""#,
    r#"binary = "bin/my-service""#,
    r#"static = "static""#,
    r#"routes = ["/blog"]"#,
    r#"listeners = ["public"]"#,
    r#"grants = ["main.hash_of"]"#,
    r#"templates = ["page.html", "mail/"]"#,
    "[service.NAME.settings]",
    r#"rates = { "main.hash_of" = "100/s" }"#,
    r#"tokens = { main = "shop_token" }"#,
    r#"after = ["seed"]"#,
    r#"queue = 4096"#,
    r#"read = ["uploads"]"#,
    r#"write = ["uploads"]"#,
    r#"paths = ["/usr/share/fonts"]"#,
    r#"env = { MODE = "live" }"#,
    r#"secrets = ["stripe"]"#,
    r#"syscalls = ["mincore"]"#,
    r#"workers = 4"#,
    r#"start_timeout = "30s""#,
    r#"hang_timeout = "10s""#,
    r#"drain_timeout = "30s""#,
    r#"body_limit = "2MiB""#,
    r#"request_timeout = "30s""#,
    r#"stall_timeout = "60s""#,
    r#"index = "index.html""#,
    r#"fallback = "index.html""#,
    r#"cache_control = "max-age=3600""#,
];

/// Each service is a process with a UID of its own, and descriptors in every daemon.
const MAX_SERVICES: usize = 2000;
/// As long as the kernel's own default queue of connections that wait to be accepted.
const QUEUE: usize = 4096;
/// Each waiting connection is a descriptor, and by default Linux allows no process more than this.
const MAX_QUEUE: usize = 1024 * 1024;
/// More than a large host has cores. Each has descriptors in the launcher and in every daemon.
const MAX_WORKERS: usize = 512;
/// A tebibyte, which takes hours to send on the fastest of links.
const MAX_BODY: u64 = 1 << 40;
/// Time to load data before serving, and not so much that a stuck start holds up a reload for long.
const START_TIMEOUT: Duration = Duration::from_secs(30);
/// Far longer than a handler should block its thread, even on an overloaded host.
const HANG_TIMEOUT: Duration = Duration::from_secs(10);
/// Enough for ordinary requests to end. A stream that never does is cut off.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct Service {
    pub name: Name,
    /// Where a grant would be added: the line of its `grants`, or else of its heading.
    pub location: Location,
    pub program: Located<Program>,
    /// None ties with another route on any of its listeners. There may be none.
    pub routes: Vec<Located<Route>>,
    /// The listeners that its routes are on. With routes, there is at least one.
    pub listeners: Vec<Name>,
    pub grants: Vec<Located<Grant>>,
    /// By database, the secret that its proxy logs in with. Each remote one with a grant is here.
    pub tokens: BTreeMap<Name, Located<Name>>,
    /// Services without routes that must finish before it starts. They form no cycle.
    pub after: Vec<Name>,
    /// How many connections may wait for it.
    pub queue: usize,
    /// Directories that it may only read.
    pub read: Vec<Name>,
    /// Directories that it may read and write. None is in `read`.
    pub write: Vec<Name>,
    /// Paths of the host that it may read. They have no `..`, and need not exist.
    pub paths: Vec<Located<PathBuf>>,
    pub env: BTreeMap<String, String>,
    /// Those that it lists, and those that its settings name.
    pub secrets: Vec<Name>,
    /// Names under the template directory. One that ends in `/` stands for all that is under it.
    pub templates: Vec<Located<String>>,
    pub settings: Settings,
    pub limits: RequestLimits,
    /// Names of further system calls, as written. The launcher has yet to check them.
    pub syscalls: Vec<Located<String>>,
    /// How many processes it runs as. Without routes, one.
    pub workers: usize,
    /// How long a process may take to become ready.
    pub start_timeout: Duration,
    /// How long its event loop may be blocked.
    pub hang_timeout: Duration,
    /// How long a process that has been replaced may take to finish its work.
    pub drain_timeout: Duration,
}

impl Service {
    /// The key that grants it `secret`, for a message.
    pub fn key_that_grants(&self, secret: &Name) -> &'static str {
        match self.settings.secrets.contains(secret) {
            true => "settings",
            false => "secrets",
        }
    }
}

/// `site` is the config so far, with its listeners, databases, directories and secrets.
pub(crate) fn read_all(
    value: Value<'_>,
    site: &Config,
    superseded: &mut Superseded,
) -> Result<Vec<Service>> {
    let tables = value.named(MAX_SERVICES)?;
    let names = || tables.iter().map(|(name, _)| name);
    let awaited = |item: Value<'_>| {
        let name = Name::find(item.text()?, "service", names(), item)?;
        Ok(item.locate(name))
    };

    let (mut services, mut waits) = (Vec::new(), Vec::new());
    for (name, value) in &tables {
        let mut table = value.table(KEYS)?;
        let after = table.list("after", awaited)?;
        let routes = table.list("routes", routes::read)?;
        let program = program::read(&table, site)?;
        program::drop_meaningless(&mut table, name, &program, !routes.is_empty(), superseded)?;
        let (read, write) = reach::directories(&table, site)?;
        let settings = table.read("settings", |value| data::settings(value, &site.secrets))?;
        let settings = settings.unwrap_or_else(|| Settings::none(value.location()));
        let workers = table.read("workers", |value| workers(value, !routes.is_empty()))?;
        let timeout = |key| table.read(key, scalar::duration);
        let databases = site.databases.iter().map(|database| &database.name);
        let mut grants = table.list("grants", |item| grant::read(item, databases.clone()))?;
        rate::apply(&table, &["service", name], &mut grants, superseded)?;
        services.push(Service {
            name: name.clone(),
            location: table.get("grants").unwrap_or(*value).location().clone(),
            program,
            routes,
            listeners: listeners(table.get("listeners"), site)?,
            tokens: remote::read_tokens(&table, name, &grants, site, superseded)?,
            grants,
            after: after.iter().map(|name| name.value.clone()).collect(),
            queue: (table.read("queue", |value| value.number(1..=MAX_QUEUE))?).unwrap_or(QUEUE),
            read,
            write,
            paths: table.list("paths", |item| reach::path(item, &site.directory))?,
            env: table.read("env", environment::read)?.unwrap_or_default(),
            secrets: reach::secrets(&table, &settings, site)?,
            templates: table.list("templates", templates::granted)?,
            settings,
            limits: limits(&table)?,
            syscalls: table.list("syscalls", reach::syscall)?,
            workers: workers.unwrap_or(1),
            start_timeout: timeout("start_timeout")?.unwrap_or(START_TIMEOUT),
            hang_timeout: timeout("hang_timeout")?.unwrap_or(HANG_TIMEOUT),
            drain_timeout: timeout("drain_timeout")?.unwrap_or(DRAIN_TIMEOUT),
        });
        waits.push(after);
    }
    after::check(&services, &waits)?;
    Ok(services)
}

fn workers(value: Value<'_>, has_routes: bool) -> Result<usize> {
    if !has_routes {
        let cause = "a service without routes does its job once, so it has no `workers`";
        return Err(value.error(cause, "remove this line, or add `routes`"));
    }
    value.number(1..=MAX_WORKERS)
}

fn limits(table: &Table<'_>) -> Result<RequestLimits> {
    let usual = RequestLimits::default();
    let body = table.read("body_limit", |value| scalar::size(value, 0..=MAX_BODY))?;
    let timeout = |key| table.read(key, scalar::duration);
    Ok(RequestLimits {
        body: body.unwrap_or(usual.body),
        request_timeout: timeout("request_timeout")?.unwrap_or(usual.request_timeout),
        stall_timeout: timeout("stall_timeout")?.unwrap_or(usual.stall_timeout),
    })
}

fn listeners(value: Option<Value<'_>>, site: &Config) -> Result<Vec<Name>> {
    let all = || site.listeners.iter().map(|listener| &listener.name);
    let Some(value) = value else {
        return Ok(all().cloned().collect());
    };
    let chosen = value.list(|item| Name::find(item.text()?, "listener", all(), item))?;
    if chosen.is_empty() {
        let help = "name at least one listener, or remove the line to be on all of them";
        return Err(value.error("`listeners` is empty", help));
    }
    Ok(chosen)
}
