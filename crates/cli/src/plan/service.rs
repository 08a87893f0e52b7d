//! A service, and all that it is granted.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use casemate_config::{Config, Located, Name, Service};
use casemate_dbproxy::Grant;
use casemate_launcher::{Directory, Grants, Launch, MemberPlan, Timeouts};
use casemate_wire::Encoded;
use casemate_wire::control::{DatabaseView, Member, Role, ServiceSettings};

use super::identity::Keys;
use super::secrets::Secrets;
use super::{daemons, database, reach};
use crate::Result;
use crate::site::Site;

pub(super) fn plan(
    site: &Site,
    service: &Service,
    binary: &Path,
    keys: &Keys,
    secrets: &mut Secrets<'_>,
) -> Result<MemberPlan> {
    let mut uses = BTreeMap::from([daemons::to_logger()]);
    let mut databases = Vec::new();
    for (own, sql) in site.databases() {
        let grants = service.grants.iter();
        let procedures = database::rates(grants.filter(|grant| grant.value.database == own.name));
        databases.push(DatabaseView {
            name: own.name.to_string(),
            declared: sql.names().map(String::from).collect(),
            granted: procedures.keys().cloned().collect(),
            timeout: own.limits.call_timeout,
        });
        if !procedures.is_empty() {
            // The launcher tells these terms to the proxy alone.
            let token = service.tokens.get(&own.name);
            let token = token.map(|name| secrets.token(name)).transpose()?;
            let terms = Encoded::new(&Grant { procedures, token });
            uses.insert(Member::new(Role::Proxy, &own.name), terms);
        }
    }
    let settings = ServiceSettings {
        name: service.name.to_string(),
        location: service.location.to_string(),
        has_routes: !service.routes.is_empty(),
        databases,
        secrets: secrets.of(service)?,
        identity: keys.public.clone(),
        signing_key: keys.private_of(&service.name),
        ..ServiceSettings::default()
    };
    let fixed = (
        &uses,
        &settings.secrets,
        settings.has_routes,
        &settings.signing_key,
    );

    let grants = jail_grants(&site.config, service)?;
    let after = service
        .after
        .iter()
        .map(|name| Member::new(Role::Service, name));
    Ok(MemberPlan {
        member: Member::new(Role::Service, &service.name),
        location: Some(service.program.location.to_string()),
        reach: reach::service(site, service, &grants),
        launch: Launch {
            program: Some(binary.to_owned()),
            arguments: Vec::new(),
            fixed_settings: Encoded::new(&fixed),
            may_finish: !settings.has_routes,
            listens_on: None,
            grants,
        },
        settings: Encoded::new(&settings),
        uses,
        after: after.collect(),
        workers: service.workers,
        timeouts: Timeouts {
            start: Some(service.start_timeout),
            hang: service.hang_timeout,
            drain: service.drain_timeout,
        },
    })
}

pub(super) fn jail_grants(config: &Config, service: &Service) -> Result<Grants> {
    let directory = |name: &Name, is_writable| {
        let declared = config.directories.iter().find(|own| own.name == *name);
        Directory {
            name: name.to_string(),
            path: declared.and_then(|declared| Some(declared.path.as_ref()?.value.clone())),
            is_writable,
        }
    };
    // The first in `write` also holds the temporary directory, so that order matters.
    let written = service.write.iter().map(|name| directory(name, true));
    let read = sorted(&service.read)
        .into_iter()
        .map(|name| directory(name, false));
    service.paths.iter().try_for_each(check_exists)?;
    Ok(Grants {
        directories: written.chain(read).collect(),
        paths: sorted(service.paths.iter().map(|path| path.value.clone())),
        environment: service.env.clone(),
        syscalls: sorted(service.syscalls.iter().map(|name| name.value.clone())),
        network: None,
    })
}

fn check_exists(path: &Located<PathBuf>) -> Result<()> {
    path.value.metadata().map(drop).map_err(|error| {
        let cause = format!("cannot grant {}: {error}", path.value.display());
        let help = "create it, or remove it from `paths`; paths are relative to the config";
        path.location.error(cause, help).into()
    })
}

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    BTreeSet::from_iter(items).into_iter().collect()
}
