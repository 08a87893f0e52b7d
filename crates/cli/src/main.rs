//! The `casemate` command. The daemons are hidden subcommands of it.
//!
//! As root it reads the config and the SQL files, makes a plan of them, and becomes the launcher.
//! It links the daemons' code, and calls that only in a jailed process.
//!
//! - `arguments`: commands and flags.
//! - `site`: the config and the SQL files, checked against each other.
//! - `cargo`: finds and builds services' binaries.
//! - `plan`: what each process is told, and which channels it gets.
//! - `admin`: looks at a running site, and changes it.
//! - `database`: checks, migrates and backs up, in a jail.
//! - `keygen`: makes keys and tokens. `new_file`: writes those, and backups.
//! - `deploy`: packs a site, and installs it.
#![forbid(unsafe_code)]

mod admin;
mod arguments;
mod cargo;
mod database;
mod deploy;
mod keygen;
mod new_file;
mod plan;
mod site;

use std::net::SocketAddr;
use std::path::Path;
use std::process::ExitCode;

use casemate_config::{Config, Program};
use casemate_launcher::Plan;
use casemate_wire::Encoded;

use crate::arguments::{Arguments, Command, Daemon, Serving, SiteArguments};
use crate::plan::memo;
use crate::site::Site;

/// Every error displays as its cause, its place if it has one, and its fix.
type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    let Arguments { site, command } = Arguments::read();
    let result = match command {
        Command::Dev { serving, profile } => develop(&site, &serving, &profile),
        Command::Run { serving } => serve(&site, &serving, |site, running| {
            plan_of_built(&site, running)
        }),
        Command::Check { offline } => database::check(&site, offline),
        Command::Migrate { database } => database::migrate(&site, database.as_deref()),
        Command::Backup { file, database } => database::backup(&site, &file, database.as_deref()),
        Command::Keygen(command) => keygen::run(&command),
        Command::Admin(command) => admin::run(&site, command),
        Command::Bundle(bundle) => deploy::bundle(&site, &bundle),
        Command::Install(install) => deploy::install(&site, &install),
        Command::Daemon { daemon, .. } => {
            return match daemon {
                Daemon::Dispatcher => casemate_dispatcher::main(),
                Daemon::Dbproxy | Daemon::Migrator => casemate_dbproxy::main(),
                Daemon::Logger => casemate_logger::main(),
                Daemon::Monitor => casemate_monitor::main(),
            };
        }
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Becomes the launcher, which reads the site's files now and at every reload.
fn serve(
    arguments: &SiteArguments,
    serving: &Serving,
    plan: impl Fn(Site, Option<&Encoded>) -> Result<Plan>,
) -> Result<()> {
    let load = |running: Option<&Encoded>| {
        let mut site = Site::load(arguments)?;
        if let Some(address) = serving.listen {
            listen_on(address, &mut site.config)?;
        }
        plan(site, running)
    };
    Ok(casemate_launcher::run(
        |running| load(running).map_err(|error| error.to_string()),
        |running, member, program| {
            memo::after_restart(running, member, program).map_err(|error| error.to_string())
        },
    )?)
}

fn listen_on(address: SocketAddr, config: &mut Config) -> Result<()> {
    let listener = config.listeners.first_mut().ok_or(
        "`--listen` replaces a listener's address, and the site has no listener\n\
         help: leave it out; a proxy's address is `listen` under [database.NAME]",
    )?;
    listener.address.value = address;
    Ok(())
}

/// `running` is the memo of the site that a reload would change.
fn plan_of_built(site: &Site, running: Option<&Encoded>) -> Result<Plan> {
    let binaries = cargo::find(&site.config)?;
    let (memo, warning) = memo::of_plan(site, &binaries, running)?;
    Ok(Plan {
        memo,
        warning,
        ..plan::make(site, &binaries)?
    })
}

/// Cargo runs once, before the launcher, which cannot wait for a build while it supervises.
fn develop(arguments: &SiteArguments, serving: &Serving, profile: &str) -> Result<()> {
    let config = Site::load(arguments)?.config;
    let binaries = cargo::build(&config, profile)?;
    let output = (config.services.iter().zip(&binaries))
        .find(|(service, _)| matches!(service.program.value, Program::Package(_)))
        .and_then(|(_, binary)| binary.parent());
    serve(arguments, serving, |mut site, running| {
        take_packages_from(output, &mut site.config)?;
        let mut plan = plan_of_built(&site, running)?;
        // Whoever can write this checkout has already had its build scripts run.
        plan.trusted.clear();
        Ok(plan)
    })
}

/// `output` is where cargo put the profile's binaries, if it built any.
fn take_packages_from(output: Option<&Path>, config: &mut Config) -> Result<()> {
    for program in config
        .services
        .iter_mut()
        .map(|service| &mut service.program)
    {
        if let Program::Package(name) = &program.value {
            let binary = output.map(|output| output.join(name));
            let Some(binary) = binary.filter(|binary| binary.is_file()) else {
                let cause =
                    format!("the package `{name}` is not built, and a reload builds nothing");
                let help = "start `casemate dev` again";
                return Err(program.location.error(cause, help).into());
            };
            program.value = Program::Binary(binary);
        }
    }
    Ok(())
}
