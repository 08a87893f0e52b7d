//! A service's `routes`, and the rule that no two tie on one listener.

use casemate_route::{Miss, Route, RouteError, Table};

use crate::Config;
use crate::error::{Result, quote};
use crate::source::Located;
use crate::walk::Value;

pub(crate) fn read(value: Value<'_>) -> Result<Located<Route>> {
    let text = value.text()?;
    let refuse = |error: RouteError| value.error(format!("{error}: {}", quote(text)), error.help());
    Ok(value.locate(text.parse().map_err(refuse)?))
}

/// Whether some request is under both. It builds the one that would be, and asks the router.
pub(crate) fn overlap(one: &Route, other: &Route) -> bool {
    let texts = [one, other].map(Route::to_string);
    let [(method, host, path), (other_method, other_host, other_path)] =
        texts.each_ref().map(|text| parts(text));
    let host = if host.is_empty() { other_host } else { host };
    let segments = (0..one.depth().max(other.depth())).map(|place| {
        let mut given = path.get(place).into_iter().chain(other_path.get(place));
        *given.find(|own| !own.starts_with('{')).unwrap_or(&"any")
    });
    let path = format!("/{}", segments.collect::<Vec<_>>().join("/"));
    let covers = |route: &Route, method| {
        let mut table = Table::default();
        let _ = table.insert(route.clone(), ());
        table.find(method, host, &path) != Err(Miss::NoRoute)
    };
    let mut methods = [method, other_method].into_iter();
    methods.any(|method| covers(one, method) && covers(other, method))
}

/// A route's method, host and segments. The first two may be empty.
fn parts(route: &str) -> (&str, &str, Vec<&str>) {
    let (front, path) = route.split_once('/').unwrap_or_default();
    let (method, host) = front.rsplit_once(' ').unwrap_or(("", front));
    let segments = path.split_terminator('/').collect();
    (method.trim_end(), host.trim_end_matches('.'), segments)
}

pub(crate) fn check_ties(config: &Config) -> Result<()> {
    for listener in &config.listeners {
        let services = config.services.iter();
        let mut table = Table::default();
        for service in services.filter(|service| service.listeners.contains(&listener.name)) {
            for route in &service.routes {
                let entry = (&service.name, route);
                let Err((owner, other)) = table.insert(route.value.clone(), entry) else {
                    continue;
                };
                let cause = format!(
                    "on listener `{}`, route `{}` of service `{}` ties with `{}` of service `{owner}`, at {}",
                    listener.name, route.value, service.name, other.value, other.location,
                );
                let help = "remove one, or tell them apart by path, host, method or `listeners`";
                return Err(route.location.error(cause, help));
            }
        }
    }
    Ok(())
}
