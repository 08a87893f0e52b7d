//! Whether the config would bring a request to the service under test.

use axum::body::Body;
use axum::http::{Request, Response, StatusCode};
use casemate_config::{Config, Location, Name, Service};
use casemate_route::{Exemptions, Head, HeadScanner, Miss, Table};

use super::{Mistake, verdicts};
use crate::error::bare;

pub(super) struct Routes {
    service: Name,
    /// Where a route would be added.
    location: Location,
    /// One for each listener of the service.
    tables: Vec<Table<Owner>>,
    /// The service's own routes.
    listed: Vec<String>,
    exemptions: Exemptions,
}

struct Owner {
    service: Name,
    route: String,
    location: Location,
}

impl Routes {
    pub(super) fn new(config: &Config, service: &Service) -> Self {
        let table = |listener: &Name| {
            let mut table = Table::default();
            let services = config.services.iter();
            for service in services.filter(|service| service.listeners.contains(listener)) {
                for route in &service.routes {
                    let owner = Owner {
                        service: service.name.clone(),
                        route: route.value.to_string(),
                        location: route.location.clone(),
                    };
                    // The config has no ties.
                    let _ = table.insert(route.value.clone(), owner);
                }
            }
            table
        };
        let last = service.routes.last().map(|route| &route.location);
        let listed = service.routes.iter();
        Self {
            service: service.name.clone(),
            location: last.unwrap_or(&service.program.location).clone(),
            tables: service.listeners.iter().map(table).collect(),
            listed: listed.map(|route| route.value.to_string()).collect(),
            exemptions: Exemptions::new(
                (service.cross_site.routes.iter()).map(|route| route.value.clone()),
                service.cross_site.origins.clone(),
            ),
        }
    }

    /// The dispatcher's own answer, to a cross-site write that the service does not take.
    pub(super) fn refusal(&self, request: &Request<Body>) -> Option<Response<Body>> {
        let bytes = verdicts::head_of(request);
        let head = HeadScanner::default().scan(&bytes).ok()??;
        self.check(&head).ok()?;
        let write = self.exemptions.objection(&head, false)?;
        tracing::warn!("{}", write.explain(&head, &self.service));
        Some(bare(StatusCode::FORBIDDEN))
    }

    pub(super) fn check(&self, head: &Head<'_>) -> Result<(), Mistake> {
        let (
            service,
            Head {
                method, host, path, ..
            },
        ) = (&self.service, head);
        let mut refusal = Err(Miss::NoRoute);
        for table in &self.tables {
            match table.find(method, host, path) {
                Ok(owner) if owner.service == *service => return Ok(()),
                other => refusal = other,
            }
        }
        let fate = match refusal {
            Err(Miss::AmbiguousPath) => {
                return Err(format!(
                    "`{method} {path}` would reach no service: the dispatcher answers 400 to a \
                     path with a `.` or `..` segment, or with slashes that make its route unclear\n\
                     help: request a plain path"
                ));
            }
            Err(Miss::NoRoute) => "the dispatcher would answer 404".to_owned(),
            Ok(Owner {
                service,
                route,
                location,
            }) => format!("it would go to `{service}`, by the route \"{route}\" at {location}"),
        };
        let cause = format!("the config does not route `{method} {path}` to `{service}`: {fate}");
        let route = match refusal {
            // It must be the more specific.
            Ok(_) => path,
            Err(_) => &path[..path[1..].find('/').map_or(path.len(), |end| end + 1)],
        };
        let mut help = format!("add \"{route}\" to `routes` under [service.{service}]");
        let needs_host = |route: &String| !route.starts_with('/') && !route.contains(" /");
        if self.listed.iter().any(needs_host) {
            help += &format!(", or request \"http://HOST{path}\": this request's host is `{host}`");
        }
        Err(self.location.error(cause, help).to_string())
    }
}
