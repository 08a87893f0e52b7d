//! `cross_site_routes` and `trusted_origins`: the writes that a service takes from other sites' pages.

use std::collections::BTreeSet;

use casemate_route::{Route, Table as RouteTable};
use url::Url;

use crate::error::{Result, quote};
use crate::source::Located;
use crate::walk::{Table, Value};
use crate::{Config, Service, routes};

pub(crate) const KEYS: [&str; 2] = ["cross_site_routes", "trusted_origins"];

/// In each list. A cross-site write is compared with each origin.
const MAX_ENTRIES: usize = 256;

#[derive(Clone, Debug, Default)]
pub struct CrossSite {
    /// Any page may write to these. The service gets some request under each.
    pub routes: Vec<Located<Route>>,
    /// Their pages may write to all its routes. Each is as a browser sends it.
    pub origins: Vec<String>,
}

impl Config {
    /// Those whose pages' writes `service` may take as their visitor's. A filter is not told whose
    /// request it sees, so it has those of every service on its listeners.
    pub fn origins_trusted_by(&self, service: &Service) -> Vec<String> {
        if !service.is_filter {
            return service.cross_site.origins.clone();
        }
        let is_behind =
            |own: &&Service| (own.listeners.iter()).any(|it| service.listeners.contains(it));
        let behind = self.services.iter().filter(is_behind);
        let origins: BTreeSet<_> = behind.flat_map(|own| &own.cross_site.origins).collect();
        origins.into_iter().cloned().collect()
    }
}

pub(crate) fn read(table: &Table<'_>) -> Result<CrossSite> {
    let [routes_key, origins_key] = KEYS;
    let own = CrossSite {
        routes: table.list(routes_key, routes::read)?,
        origins: table.list(origins_key, origin)?,
    };
    for (key, length) in KEYS.into_iter().zip([own.routes.len(), own.origins.len()]) {
        if let Some(value) = table.get(key).filter(|_| length > MAX_ENTRIES) {
            let cause = format!("`{key}` has more entries than the limit of {MAX_ENTRIES}");
            let help = "one entry of `cross_site_routes` opens all below it to every origin";
            return Err(value.error(cause, help));
        }
    }
    Ok(own)
}

fn origin(value: Value<'_>) -> Result<String> {
    const FORM: &str = "write `SCHEME://HOST[:PORT]`, such as \"https://app.example.com\"";
    let text = value.text()?.trim();
    let refuse = |fault: &str, help: &str| value.error(format!("{} {fault}", quote(text)), help);
    if text.contains('*') || text.eq_ignore_ascii_case("null") {
        let help = "list each origin; or use `cross_site_routes` to open a route to every site";
        return Err(refuse("stands for many origins", help));
    }
    let url = Url::parse(text).ok().filter(|_| text.contains("://"));
    let Some((url, host)) = (url.as_ref()).and_then(|url| Some((url, url.host_str()?))) else {
        return Err(refuse("is not an origin", FORM));
    };
    if !url.username().is_empty() || url.password().is_some() {
        return Err(value.error("an origin has no user or password", FORM));
    }
    if matches!(url.scheme(), "ws" | "wss" | "ftp" | "file") {
        let help = "give the origin of the page that makes the request, with `https://`";
        return Err(refuse("is not a page's origin", help));
    }
    let port = url.port().map_or(String::new(), |port| format!(":{port}"));
    let origin = format!("{}://{}{port}", url.scheme(), host.to_ascii_lowercase());
    if !matches!(url.path(), "" | "/") || url.query().is_some() || url.fragment().is_some() {
        let help =
            format!("browsers tell only the origin, so write \"{origin}\" to trust all of it");
        return Err(refuse("has more than an origin", &help));
    }
    Ok(origin)
}

/// An exemption that does nothing is a mistake, and most likely belongs to another service.
pub(crate) fn check(config: &Config) -> Result<()> {
    let exempting = |own: &&Service| !own.cross_site.routes.is_empty();
    if !config.services.iter().any(|own| exempting(&own)) {
        return Ok(());
    }
    let tables = config.listeners.iter().map(|listener| {
        let mut table = RouteTable::default();
        let services = config.services.iter();
        for service in services.filter(|own| own.listeners.contains(&listener.name)) {
            for route in &service.routes {
                // A tie has its own error.
                let _ = table.insert(route.value.clone(), &service.name);
            }
        }
        (&listener.name, table)
    });
    let tables: Vec<_> = tables.collect();
    for service in config.services.iter().filter(exempting) {
        let name = &service.name;
        let tables = (tables.iter()).filter(|(listener, _)| service.listeners.contains(listener));
        for Located { value, location } in &service.cross_site.routes {
            let shared = (service.routes.iter()).filter_map(|own| own.value.shared_request(value));
            let mut owners = Vec::new();
            for [method, host, path] in shared {
                let found = (tables.clone()).flat_map(|(_, it)| it.find(&method, &host, &path));
                owners.extend(found.copied());
            }
            if !owners.contains(&name) {
                let cause = format!("service `{name}` gets no request under `{value}`");
                let help = match owners.first() {
                    Some(other) => format!("those go to `{other}`: move it to [service.{other}]"),
                    None => "name a route within its `routes`, with the whole path".to_owned(),
                };
                return Err(location.error(cause, help));
            }
        }
    }
    Ok(())
}
