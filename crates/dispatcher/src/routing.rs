//! The settings, made ready for use.

use std::collections::BTreeMap;
use std::rc::Rc;

use casemate_route::Table;
use casemate_wire::handoff::RouteView;

use crate::Settings;
use crate::service::Service;

pub(crate) struct Routing {
    pub settings: Settings,
    /// With each route's place among its service's.
    pub table: Table<(Rc<Service>, u16)>,
    pub services: BTreeMap<String, Rc<Service>>,
}

impl Routing {
    /// Takes from `known` each service that is still there, with its queue and its processes.
    pub(crate) fn new(settings: Settings, known: &mut BTreeMap<String, Rc<Service>>) -> Self {
        let mut table = Table::default();
        let mut services = BTreeMap::new();
        for wanted in &settings.services {
            let service = known.remove(&wanted.name).unwrap_or_default();
            service.apply(wanted, &settings);
            for (index, route) in (0..).zip(&wanted.routes) {
                let route = route.parse().expect("the config's routes parse");
                let inserted = table.insert(route, (service.clone(), index));
                assert!(inserted.is_ok(), "the config's routes do not tie");
            }
            services.insert(wanted.name.clone(), service);
        }
        Self {
            settings,
            table,
            services,
        }
    }

    /// The table as one service is told it, so that it can tell its own requests from others'.
    pub(crate) fn view_for(&self, name: &str) -> Vec<RouteView> {
        let views = self.settings.services.iter().flat_map(|service| {
            let yours = service.name == name;
            service
                .routes
                .iter()
                .cloned()
                .map(move |route| RouteView { route, yours })
        });
        views.collect()
    }
}
