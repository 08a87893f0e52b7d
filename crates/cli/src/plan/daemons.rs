//! The members that are Casemate's own, but for pubd and those of a database.

use std::collections::BTreeMap;
use std::time::Duration;

use casemate_config::{Config, Listener, Service};
use casemate_launcher::{Grants, Launch, MemberPlan, Timeouts};
use casemate_wire::Encoded;
use casemate_wire::control::{Member, Role};

use super::{publisher, reach};

/// A daemon is ready in milliseconds, so this passes only if something is wrong.
const START: Duration = Duration::from_secs(30);
/// No daemon blocks its event loop, so this is all allowance for an overloaded host.
const HANG: Duration = Duration::from_secs(10);
/// For a daemon's own last work, once the services that it waits for have had their time.
const DRAIN: Duration = Duration::from_secs(5);

/// The channel that every member but the logger has.
pub(super) fn to_logger() -> (Member, Encoded) {
    (Member::new(Role::Logger, ""), Encoded::default())
}

pub(super) fn logger() -> MemberPlan {
    let settings = Encoded::new(&Some(casemate_logger::Settings::for_this_terminal()));
    MemberPlan {
        uses: BTreeMap::new(),
        ..daemon(Role::Logger, "", settings, reach::logger())
    }
}

pub(super) fn monitor() -> MemberPlan {
    daemon(Role::Monitor, "", Encoded::new(&()), reach::monitor())
}

pub(super) fn dispatcher(config: &Config, listener: &Listener) -> MemberPlan {
    let routed = routed(config, listener);
    let services = routed
        .iter()
        .map(|service| casemate_dispatcher::ServiceSettings {
            name: service.name.to_string(),
            routes: service
                .routes
                .iter()
                .map(|route| route.value.to_string())
                .collect(),
            queue: service.queue,
            ..Default::default()
        });
    let settings = Encoded::new(&casemate_dispatcher::Settings {
        head_timeout: listener.head_timeout,
        idle_timeout: listener.idle_timeout,
        has_error_pages: !config.error_pages.is_empty(),
        services: services.collect(),
        ..Default::default()
    });

    let reach = reach::dispatcher(config, listener, &routed);
    let mut plan = daemon(Role::Dispatcher, &listener.name, settings, reach);
    for service in &routed {
        let member = Member::new(Role::Service, &service.name);
        plan.uses.insert(member, Encoded::default());
    }
    if !config.error_pages.is_empty() {
        plan.uses.extend([publisher::channel()]);
    }
    plan.location = Some(listener.address.location.to_string());
    plan.launch.listens_on = Some(listener.address.value);
    plan.timeouts.drain += longest_drain(routed);
    plan
}

pub(super) fn routed<'a>(config: &'a Config, listener: &Listener) -> Vec<&'a Service> {
    let is_routed = |service: &&Service| {
        !service.routes.is_empty() && service.listeners.contains(&listener.name)
    };
    config.services.iter().filter(is_routed).collect()
}

pub(super) fn longest_drain<'a>(services: impl IntoIterator<Item = &'a Service>) -> Duration {
    let drains = services.into_iter().map(|service| service.drain_timeout);
    drains.max().unwrap_or_default()
}

pub(super) fn daemon(role: Role, name: &str, settings: Encoded, reach: Vec<String>) -> MemberPlan {
    let member = Member::new(role, name);
    let words = format!("daemon.{member}");
    MemberPlan {
        member,
        location: None,
        launch: Launch {
            program: None,
            arguments: words.split('.').map(String::from).collect(),
            fixed_settings: Encoded::default(),
            may_finish: false,
            listens_on: None,
            grants: Grants::default(),
        },
        settings,
        uses: BTreeMap::from([to_logger()]),
        after: Vec::new(),
        workers: 1,
        timeouts: Timeouts {
            start: Some(START),
            hang: HANG,
            drain: DRAIN,
        },
        reach,
    }
}
