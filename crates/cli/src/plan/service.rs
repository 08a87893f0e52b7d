//! A service, and all that it is granted.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use casemate_config::{Config, Database, Located, Name, Service};
use casemate_dbproxy::Grant;
use casemate_launcher::{Directory, Grants, Launch, MemberPlan, Timeouts};
use casemate_wire::Encoded;
use casemate_wire::control::{DatabaseView, Member, Role, ServiceSettings};

use super::secrets::Secrets;
use super::{daemons, reach};
use crate::Result;
use crate::site::Site;

pub(super) fn plan(
    site: &Site,
    service: &Service,
    binary: &Path,
    secrets: &Secrets,
) -> Result<MemberPlan> {
    let databases = site.config.databases.iter().zip(&site.sql);
    let databases = databases.map(|(database, sql)| DatabaseView {
        name: database.name.to_string(),
        declared: sql.names().map(String::from).collect(),
        granted: granted(service, database),
    });
    let settings = ServiceSettings {
        name: service.name.to_string(),
        location: service.location.to_string(),
        has_routes: !service.routes.is_empty(),
        databases: databases.collect(),
        secrets: secrets.of(service),
    };

    let mut uses = BTreeMap::from([daemons::to_logger()]);
    for database in settings
        .databases
        .iter()
        .filter(|view| !view.granted.is_empty())
    {
        let procedures = database.granted.clone();
        uses.insert(
            Member::new(Role::Proxy, &database.name),
            Encoded::new(&Grant { procedures }),
        );
    }
    let grants = jail_grants(&site.config, service)?;
    let after = service
        .after
        .iter()
        .map(|name| Member::new(Role::Service, name));
    Ok(MemberPlan {
        member: Member::new(Role::Service, &service.name),
        location: Some(service.program.location.to_string()),
        reach: reach::service(service, &grants),
        launch: Launch {
            program: Some(binary.to_owned()),
            arguments: Vec::new(),
            fixed_settings: Encoded::new(&(&uses, &settings.secrets, settings.has_routes)),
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

fn granted(service: &Service, database: &Database) -> Vec<String> {
    let grants = service.grants.iter().map(|grant| &grant.value);
    let here = grants.filter(|grant| grant.database == database.name);
    sorted(here.map(|grant| grant.procedure.clone()))
}

fn jail_grants(config: &Config, service: &Service) -> Result<Grants> {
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
