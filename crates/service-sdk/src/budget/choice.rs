//! Which budgets cover a request.
//!
//! For each measure it has at most one that logs and one that cancels: of each kind, the one with
//! the most specific route. So a route can be allowed more than the rest of its service, and a
//! budget that only logs never takes the place of one that cancels.

use std::sync::Arc;

use axum::http::Request;
use axum::http::header::HOST;
use casemate_route::{Miss, Table};
use casemate_wire::budget::{Budget, Measure};
use casemate_wire::control::ServiceSettings;

use super::notice::Notices;

/// By measure, and then by whether it cancels.
type Kinds<T> = [[T; 2]; Measure::ALL.len()];

pub(super) type Limits = Kinds<Option<Arc<Limit>>>;

pub(super) struct Limit {
    pub budget: Budget,
    pub notices: Notices,
}

/// All of a service's.
#[derive(Default)]
pub(crate) struct Budgets(Kinds<Rivals>);

#[derive(Default)]
struct Rivals {
    routed: Option<Table<Arc<Limit>>>,
    rest: Option<Arc<Limit>>,
    /// For a path that could be read in two ways.
    strictest: Option<Arc<Limit>>,
}

impl Budgets {
    /// Nothing if the service has none.
    pub(crate) fn of(settings: &ServiceSettings) -> Option<Box<Self>> {
        let mut budgets = None::<Box<Self>>;
        for budget in &settings.budgets {
            let kinds = &mut budgets.get_or_insert_default().0[budget.measure as usize];
            kinds[usize::from(budget.action.cancels())].add(Arc::new(Limit {
                budget: budget.clone(),
                notices: Notices::new(settings),
            }));
        }
        budgets
    }

    /// Nothing if none covers it.
    pub(super) fn limits<B>(&self, request: &Request<B>) -> Option<Limits> {
        let (method, path) = (request.method().as_str(), request.uri().path());
        let find = |rivals: &Rivals| rivals.find(method, || host(request), path);
        let limits = (self.0.each_ref()).map(|kinds| kinds.each_ref().map(find));
        let is_covered = limits.as_flattened().iter().any(Option::is_some);
        is_covered.then_some(limits)
    }
}

impl Rivals {
    fn add(&mut self, limit: Arc<Limit>) {
        let most = limit.budget.most;
        if (self.strictest.as_ref()).is_none_or(|own| most < own.budget.most) {
            self.strictest = Some(limit.clone());
        }
        if limit.budget.routes.is_empty() {
            self.rest = Some(limit.clone());
        }
        for route in &limit.budget.routes {
            match route.parse() {
                // The config has no ties.
                Ok(route) => _ = (self.routed.get_or_insert_default()).insert(route, limit.clone()),
                // A later launcher may have routes that this build cannot read.
                Err(_) => _ = self.rest.get_or_insert_with(|| limit.clone()),
            }
        }
    }

    fn find<'a>(&self, method: &str, host: impl Fn() -> &'a str, path: &str) -> Option<Arc<Limit>> {
        match (self.routed.as_ref()).map(|table| table.find(method, host(), path)) {
            Some(Ok(limit)) => Some(limit.clone()),
            Some(Err(Miss::AmbiguousPath)) => self.strictest.clone(),
            Some(Err(Miss::NoRoute)) | None => self.rest.clone(),
        }
    }
}

/// As the dispatcher routed by it.
fn host<B>(request: &Request<B>) -> &str {
    let field = || request.headers().get(HOST)?.to_str().ok();
    let host = request.uri().host().or_else(field).unwrap_or_default();
    let host = match host.rsplit_once(':') {
        Some((name, port)) if !port.contains(']') => name,
        _ => host,
    };
    host.strip_suffix('.').unwrap_or(host)
}

#[cfg(test)]
mod tests {
    use casemate_wire::budget::Action::{self, Cancel, Log};

    use super::*;

    fn budget(routes: &[&str], measure: Measure, most: u64, action: Action) -> Budget {
        Budget {
            routes: routes.iter().copied().map(String::from).collect(),
            measure,
            most,
            action,
        }
    }

    #[test]
    fn of_each_kind_the_most_specific_covers_a_request() {
        let budgets = Budgets::of(&ServiceSettings {
            budgets: vec![
                budget(&[], Measure::Cpu, 10, Cancel),
                budget(&["/a/report"], Measure::Cpu, 99, Cancel),
                budget(&["/a/tiny", "a.test/b", "[::1]/b"], Measure::Cpu, 2, Cancel),
                budget(&["POST /a"], Measure::Cpu, 5, Log),
                budget(&["/a/report/pdf"], Measure::Time, 7, Cancel),
            ],
            ..ServiceSettings::default()
        });
        let budgets = budgets.unwrap();
        for (method, host, target, expected) in [
            ("GET", "b.test", "/a", &[10][..]),
            ("GET", "b.test", "/a/report/1?x", &[99]),
            ("POST", "b.test", "/a/%72eport/pdf", &[5, 99, 7]),
            ("GET", "b.test", "/b", &[10]),
            ("GET", "A.test.:80", "/b", &[2]),
            ("GET", "[::1]", "/b", &[2]),
            ("GET", "b.test", "http://a.test/b", &[2]),
            // Neither spelling gets the larger allowance, nor gets around the smaller.
            ("GET", "b.test", "/a//report", &[2]),
            ("GET", "b.test", "/a%2Ftiny", &[2]),
        ] {
            let request = Request::builder().method(method).uri(target);
            let limits = budgets.limits(&request.header(HOST, host).body(()).unwrap());
            let limits = limits.unwrap().into_iter().flatten().flatten();
            let most: Vec<_> = limits.map(|limit| limit.budget.most).collect();
            assert_eq!(most, expected, "{method} {host} {target}");
        }
    }

    #[test]
    fn a_request_that_no_budget_covers_has_no_limits() {
        let mut settings = ServiceSettings::default();
        assert!(Budgets::of(&settings).is_none());
        settings.budgets = vec![budget(&["/a"], Measure::Cpu, 1, Log)];
        let budgets = Budgets::of(&settings).unwrap();
        assert!(budgets.limits(&Request::new(())).is_none());
    }
}
