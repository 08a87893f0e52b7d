//! What each member can reach, in words for the operator. Secrets and variables appear by name only.

use casemate_config::{Database, Listener, Service};
use casemate_launcher::Grants;

use crate::site::Sql;

pub(super) fn service(service: &Service, grants: &Grants) -> Vec<String> {
    let listeners = service.listeners.join(", ");
    let mut lines = Vec::new();
    for route in &service.routes {
        lines.push(format!("route {} on listener {listeners}", route.value));
    }
    lines.extend(
        service
            .grants
            .iter()
            .map(|grant| format!("procedure {}", grant.value)),
    );
    for directory in &grants.directories {
        let access = if directory.is_writable {
            "read and write"
        } else {
            "read"
        };
        let place = directory
            .path
            .as_ref()
            .map(|path| format!(" at {}", path.display()));
        lines.push(format!(
            "directory {}{} ({access})",
            directory.name,
            place.unwrap_or_default()
        ));
    }
    lines.extend(
        grants
            .paths
            .iter()
            .map(|path| format!("host path {} (read)", path.display())),
    );
    lines.extend(service.secrets.iter().map(|name| format!("secret {name}")));
    lines.extend(
        grants
            .environment
            .keys()
            .map(|name| format!("variable {name}")),
    );
    lines.extend(
        grants
            .syscalls
            .iter()
            .map(|name| format!("system call {name}")),
    );
    lines
}

pub(super) fn dispatcher(listener: &Listener, routed: &[&Service]) -> Vec<String> {
    let mut lines = vec![format!(
        "the socket of listener {}, and its clients' sockets",
        listener.name
    )];
    lines.extend(
        routed
            .iter()
            .map(|service| format!("a channel to service {}", service.name)),
    );
    lines
}

pub(super) fn proxy(database: &Database, sql: &Sql) -> Vec<String> {
    vec![
        format!("SQLite file {} (read and write)", database.file),
        format!(
            "the SQL of its procedures ({}) and migrations ({})",
            sql.procedures.len(),
            sql.migrations.len()
        ),
    ]
}

pub(super) fn logger() -> Vec<String> {
    vec![
        "the access log and the service log (append)".to_owned(),
        "what every process logs or prints".to_owned(),
    ]
}

pub(super) fn monitor() -> Vec<String> {
    vec![
        "the admin socket".to_owned(),
        "the launcher's commands: status, reload, restart, stop, start and reopening logs"
            .to_owned(),
    ]
}
