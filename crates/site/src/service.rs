//! What a service is told, and what its proxies are told of it.

use std::collections::BTreeMap;

use casemate_config::{Database, Service};
use casemate_dbproxy::Grant;
use casemate_wire::control::{DatabaseView, OwnSettings, ServiceSettings};

use crate::{Site, rates};

impl Site {
    /// With no secrets and no signing key. Its `identity` is [`Site::identity`], which lacks the
    /// issuer's public key.
    pub fn service_settings(&self, service: &Service) -> ServiceSettings {
        let databases = self.databases().map(|(database, sql)| DatabaseView {
            name: database.name.to_string(),
            declared: sql.names().map(String::from).collect(),
            granted: (grant(service, database).into_iter())
                .flat_map(|grant| grant.procedures.into_keys())
                .collect(),
            timeout: database.limits.call_timeout,
        });
        ServiceSettings {
            name: service.name.to_string(),
            location: service.location.to_string(),
            has_routes: service.serves(),
            databases: databases.collect(),
            calls: (service.calls.iter().map(|name| name.value.to_string())).collect(),
            secrets: BTreeMap::new(),
            identity: self.identity.clone(),
            signing_key: None,
            trusted_origins: self.config.origins_trusted_by(service),
            own: OwnSettings {
                json: service.settings.json.clone(),
                location: service.settings.location.to_string(),
            },
            limits: service.limits,
            budgets: service.budgets.clone(),
            has_templates: !service.templates.is_empty(),
            classes: self.config.class_views(),
        }
    }
}

/// The terms of `service`'s channel to `database`'s proxy, less any token. `None` if it has no
/// channel.
pub fn grant(service: &Service, database: &Database) -> Option<Grant> {
    let grants = service.grants.iter();
    let procedures = rates(grants.filter(|grant| grant.value.database == database.name));
    (!procedures.is_empty()).then_some(Grant {
        procedures,
        token: None,
    })
}
