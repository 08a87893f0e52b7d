//! The bandwidth limits of a listener's dispatcher.

use casemate_config::{Class, Config, Listener};
use casemate_dispatcher::{Bandwidth, ClassBandwidth, RouteBandwidth};

pub(super) fn limits(config: &Config, listener: &Listener) -> Bandwidth {
    let routes = listener.bandwidth.routes.iter().map(|rule| RouteBandwidth {
        routes: (rule.routes.iter().map(|own| own.value.to_string())).collect(),
        limit: rule.limit.bytes_per_second,
    });
    Bandwidth {
        total: listener.bandwidth.total.map(|own| own.bytes_per_second),
        routes: routes.collect(),
        classes: config.classes.iter().map(class).collect(),
    }
}

fn class(class: &Class) -> ClassBandwidth {
    let reserved = class.bandwidth.reserved.as_ref();
    ClassBandwidth {
        name: class.name.to_string(),
        priority: class.priority,
        limit: class.bandwidth.limit.map(|own| own.bytes_per_second),
        reserved: reserved.map(|own| own.value.bytes_per_second),
    }
}

/// A line for each limit, as `audit` shows it.
pub(super) fn described(config: &Config, listener: &Listener) -> Vec<String> {
    let mut lines = Vec::new();
    let total = listener.bandwidth.total;
    lines.extend(total.map(|total| format!("bandwidth: {total} in all")));
    for rule in &listener.bandwidth.routes {
        let routes: Vec<_> = rule
            .routes
            .iter()
            .map(|own| own.value.to_string())
            .collect();
        lines.push(match routes.is_empty() {
            true => format!("bandwidth: {} for every request", rule.limit),
            false => format!("bandwidth: {} for {}", rule.limit, routes.join(", ")),
        });
    }
    let is_on_it =
        |own: &&Class| own.listeners.is_empty() || own.listeners.contains(&listener.name);
    for class in config.classes.iter().filter(is_on_it) {
        let name = &class.name;
        if let Some(limit) = class
            .bandwidth
            .limit
            .filter(|_| listener.redirects_to.is_none())
        {
            lines.push(format!(
                "bandwidth: {limit} for class {name}, which is relayed"
            ));
        }
        if let Some(reserved) = total.and(class.bandwidth.reserved.as_ref()) {
            lines.push(format!(
                "bandwidth: {} reserved for class {name}",
                reserved.value
            ));
        }
    }
    lines
}
