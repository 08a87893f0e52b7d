//! The daemons that commands run once. Each reads no secrets but its own.

use std::os::fd::OwnedFd;
use std::path::Path;

use casemate_config::{Config, Database, Url};
use casemate_dbproxy::Task;
use casemate_launcher::{MemberPlan, Once};
use casemate_wire::control::Role;

use super::database::{member, migrator, settings};
use super::host::Host;
use super::{publisher, tls, waived};
use crate::Result;
use crate::site::{self, Site, Sql};

/// `database` is not remote.
pub(crate) fn check(site: &Site, database: &Database, sql: &Sql) -> Result<Once> {
    let mut host = Host::new(&site.config);
    for directory in database.migrations.iter().chain([&database.procedures]) {
        host.trust_sql(directory)?;
    }
    let url = host.secrets.url(&database.url)?;
    let task = Task::Check(settings(
        &mut host,
        database,
        &url,
        sql,
        site.identity.as_ref(),
    )?);
    // With no migrations to build one from, only the real file has the schema.
    let needs_file = matches!(url, Url::Sqlite(_)) && sql.migrations.is_empty();
    let state = needs_file.then_some(&*site.state_directory);
    Ok(once(
        &host,
        state,
        member(Role::Proxy, database, &url, task),
    ))
}

/// `None` if the site has no pubd.
pub(crate) fn check_templates(site: &Site) -> Result<Option<Once>> {
    let pubd = publisher::plan(site, true)?;
    Ok(pubd.map(|member| once(&Host::new(&site.config), None, member)))
}

/// `None` if the site has no keyd. It has no part of the site's state, and no acmed.
pub(crate) fn check_certificates(config: &Config) -> Result<Option<Once>> {
    let mut host = Host::new(config);
    let keyd = tls::keyd(&mut host, true)?;
    Ok(keyd.map(|member| once(&host, None, member)))
}

/// `database` has `migrations`.
pub(crate) fn migrate(config: &Config, state: &Path, database: &Database) -> Result<Once> {
    let mut host = Host::new(config);
    let migrations = site::migrations(database)?;
    if let Some(directory) = &database.migrations {
        host.trust_sql(directory)?;
    }
    let member = migrator(&mut host, database, &migrations)?;
    Ok(once(&host, Some(state), member))
}

/// `database` is SQLite.
pub(crate) fn backup(
    config: &Config,
    state: &Path,
    database: &Database,
    to: OwnedFd,
) -> Result<Once> {
    let mut host = Host::new(config);
    let url = host.secrets.url(&database.url)?;
    let Url::Sqlite(file) = url.clone() else {
        unreachable!("a URL has the scheme that the config gives it");
    };
    let member = member(Role::Proxy, database, &url, Task::Backup { file });
    Ok(Once {
        product: Some(to),
        ..once(&host, Some(state), member)
    })
}

fn once(host: &Host<'_>, state_directory: Option<&Path>, member: MemberPlan) -> Once {
    Once {
        state_directory: state_directory.map(Path::to_owned),
        waived: waived(host.config),
        trusted: host.trusted(),
        member,
        product: None,
    }
}
