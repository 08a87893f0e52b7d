//! What a service's `isolation` keeps apart, and what it does not.

use casemate_config::Service;

pub(super) fn lines(service: &Service) -> Vec<String> {
    if !service.is_isolated() {
        return Vec::new();
    }
    let workers = service.workers;
    let mut lines = vec![format!(
        "one request in each process, with no home and a /tmp of its own \
         ({workers} at once from each dispatcher)"
    )];
    let ways = [
        (!service.grants.is_empty(), "its procedures"),
        (!service.calls.is_empty(), "the services that it calls"),
        (service.has_egress(), "the hosts in its `egress`"),
    ];
    let shared = Vec::from_iter(ways.into_iter().filter(|way| way.0).map(|way| way.1));
    if !shared.is_empty() {
        let shared = shared.join(", and ");
        lines.push(format!("what other requests have left through {shared}"));
    }
    lines
}
