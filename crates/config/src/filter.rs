//! A listener's `filters`: services that are asked about each request.

use crate::Config;
use crate::error::Result;
use crate::name::Name;
use crate::program::Program;
use crate::source::Located;
use crate::suggest;
use crate::walk::Value;

/// Each is a round trip for every request.
const MAX_FILTERS: usize = 16;

/// The services have yet to be read.
pub(crate) fn read(value: Value<'_>) -> Result<Vec<Located<Name>>> {
    let filters = value.list(|item| Ok(item.locate(Name::parse(item.text()?, item)?)))?;
    if filters.len() > MAX_FILTERS {
        let cause = format!("`filters` has more entries than the limit of {MAX_FILTERS}");
        return Err(value.error(cause, "let one service do the work of several"));
    }
    Ok(filters)
}

pub(crate) fn check(site: &Config) -> Result<()> {
    let filters = site.listeners.iter().flat_map(|own| &own.filters);
    for Located { value, location } in filters {
        let Some(service) = site.services.iter().find(|own| own.name == *value) else {
            let help = suggest::help(value, site.services.iter().map(|own| &*own.name));
            let help = help.unwrap_or_else(|| format!("declare it under `[service.{value}]`"));
            return Err(location.error(format!("there is no service `{value}`"), help));
        };
        let problem = match (&service.program.value, service.routes.first()) {
            (Program::Static(_), _) => "is static".to_owned(),
            (Program::Command(_), _) => "runs a `command`".to_owned(),
            (_, Some(route)) => format!("has routes, at {}", route.location),
            (_, None) => continue,
        };
        let cause = format!("service `{value}` cannot be a filter: it {problem}");
        let help = "a filter is a service with a `package` or a `binary`, and no `routes`";
        return Err(location.error(cause, help));
    }
    Ok(())
}
