//! Turns a site into the launcher's plan. This decides what each process is told and which
//! channels it gets, and so all that it can reach.

use std::path::{Path, PathBuf};

use casemate_config::{Database, Listener, Service};
use casemate_launcher::{MemberPlan, Plan};
use casemate_wire::Encoded;
use casemate_wire::control::{DatabaseView, Member, Role, ServiceSettings};

use crate::Result;
use crate::site::{Site, Sql};

pub(crate) fn make(site: &Site, binaries: &[PathBuf]) -> Result<Plan> {
    let config = &site.config;
    let own = std::env::current_exe()
        .map_err(|error| format!("cannot find this program's own file: {error}"))?;

    let mut members = vec![MemberPlan {
        uses: Vec::new(),
        ..daemon(&own, logger(), Encoded::new(&()))
    }];
    members.extend(
        config
            .databases
            .iter()
            .zip(&site.sql)
            .map(|(database, sql)| proxy(site, &own, database, sql)),
    );
    members.extend(
        config
            .services
            .iter()
            .zip(binaries)
            .map(|(own, binary)| service(site, own, binary)),
    );
    members.extend(
        config
            .listeners
            .iter()
            .map(|listener| dispatcher(site, &own, listener)),
    );
    Ok(Plan {
        state_directory: site.state_directory.clone(),
        log_directory: (config.log.directory.clone())
            .unwrap_or_else(|| site.state_directory.join("logs")),
        log_level: config.log.level,
        members,
    })
}

fn logger() -> Member {
    Member::new(Role::Logger, "")
}

fn daemon(program: &Path, member: Member, settings: Encoded) -> MemberPlan {
    let words = member.to_string();
    MemberPlan {
        member,
        program: program.to_owned(),
        arguments: ["daemon"]
            .into_iter()
            .chain(words.split('.'))
            .map(String::from)
            .collect(),
        settings,
        uses: vec![logger()],
        after: Vec::new(),
        may_finish: false,
        listens_on: None,
    }
}

fn proxy(site: &Site, program: &Path, database: &Database, sql: &Sql) -> MemberPlan {
    let grants = site
        .config
        .services
        .iter()
        .map(|service| casemate_dbproxy::Grant {
            service: service.name.to_string(),
            procedures: granted(service, database),
            location: service.location.to_string(),
        });
    let settings = casemate_dbproxy::Settings {
        name: database.name.to_string(),
        file: database.file.clone(),
        migrations: sql.migrations.clone(),
        procedures: sql.procedures.clone(),
        grants: grants
            .filter(|grant| !grant.procedures.is_empty())
            .collect(),
    };
    daemon(
        program,
        Member::new(Role::Proxy, &database.name),
        Encoded::new(&settings),
    )
}

fn service(site: &Site, service: &Service, binary: &Path) -> MemberPlan {
    let databases = site
        .config
        .databases
        .iter()
        .zip(&site.sql)
        .map(|(database, sql)| DatabaseView {
            name: database.name.to_string(),
            declared: sql.names().map(String::from).collect(),
            granted: granted(service, database),
        });
    let settings = ServiceSettings {
        name: service.name.to_string(),
        location: service.location.to_string(),
        has_routes: !service.routes.is_empty(),
        databases: databases.collect(),
    };
    let with_grants = settings
        .databases
        .iter()
        .filter(|database| !database.granted.is_empty());
    let proxies = with_grants.map(|database| Member::new(Role::Proxy, &database.name));
    MemberPlan {
        member: Member::new(Role::Service, &service.name),
        program: binary.to_owned(),
        arguments: Vec::new(),
        settings: Encoded::new(&settings),
        uses: proxies.chain([logger()]).collect(),
        after: service
            .after
            .iter()
            .map(|name| Member::new(Role::Service, name))
            .collect(),
        may_finish: !settings.has_routes,
        listens_on: None,
    }
}

fn dispatcher(site: &Site, program: &Path, listener: &Listener) -> MemberPlan {
    let is_routed = |service: &&Service| {
        !service.routes.is_empty() && service.listeners.contains(&listener.name)
    };
    let services = site
        .config
        .services
        .iter()
        .filter(is_routed)
        .map(|service| casemate_dispatcher::ServiceSettings {
            name: service.name.to_string(),
            routes: service
                .routes
                .iter()
                .map(|route| route.value.to_string())
                .collect(),
            queue: service.queue,
        });
    let settings = casemate_dispatcher::Settings {
        head_timeout: listener.head_timeout,
        idle_timeout: listener.idle_timeout,
        services: services.collect(),
    };
    let mut plan = daemon(
        program,
        Member::new(Role::Dispatcher, &listener.name),
        Encoded::new(&settings),
    );
    plan.uses.extend(
        settings
            .services
            .iter()
            .map(|service| Member::new(Role::Service, &service.name)),
    );
    plan.listens_on = Some(listener.address.value);
    plan
}

fn granted(service: &Service, database: &Database) -> Vec<String> {
    let here = service
        .grants
        .iter()
        .filter(|grant| grant.value.database == database.name);
    here.map(|grant| grant.value.procedure.clone()).collect()
}
