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
//! - `deploy`: packs a site, and installs it.
#![forbid(unsafe_code)]

mod admin;
mod arguments;
mod cargo;
mod deploy;
mod plan;
mod site;

use std::path::Path;
use std::process::ExitCode;

use casemate_config::{Config, Program};
use casemate_launcher::Plan;

use crate::arguments::{Arguments, Command, Daemon, Serving, SiteArguments};
use crate::site::Site;

/// Every error displays as its cause, its place if it has one, and its fix.
type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    let Arguments { site, command } = Arguments::read();
    let result = match command {
        Command::Dev { serving, profile } => develop(&site, &serving, &profile),
        Command::Run { serving } => serve(&site, &serving, |site| plan_of_built(&site)),
        Command::Check { offline } => check(&site, offline),
        Command::Admin(command) => admin::run(&site, command),
        Command::Bundle(bundle) => deploy::bundle(&site, &bundle),
        Command::Install(install) => deploy::install(&site, &install),
        Command::Daemon { daemon, .. } => {
            return match daemon {
                Daemon::Dispatcher => casemate_dispatcher::main(),
                Daemon::Dbproxy => casemate_dbproxy::main(),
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
    plan: impl Fn(Site) -> Result<Plan>,
) -> Result<()> {
    let load = || {
        let mut site = Site::load(arguments)?;
        if let Some(address) = serving.listen {
            site.config.listeners[0].address.value = address;
        }
        plan(site)
    };
    Ok(casemate_launcher::run(|| {
        load().map_err(|error| error.to_string())
    })?)
}

fn plan_of_built(site: &Site) -> Result<Plan> {
    plan::make(site, &cargo::find(&site.config)?)
}

/// Cargo runs once, before the launcher, which cannot wait for a build while it supervises.
fn develop(arguments: &SiteArguments, serving: &Serving, profile: &str) -> Result<()> {
    let config = Site::load(arguments)?.config;
    let binaries = cargo::build(&config, profile)?;
    let output = (config.services.iter().zip(&binaries))
        .find(|(service, _)| matches!(service.program.value, Program::Package(_)))
        .and_then(|(_, binary)| binary.parent());
    serve(arguments, serving, |mut site| {
        take_packages_from(output, &mut site.config)?;
        let mut plan = plan_of_built(&site)?;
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

fn check(arguments: &SiteArguments, offline: bool) -> Result<()> {
    let site = Site::load(arguments)?;
    let rest = match offline {
        true => "binaries, secrets and host paths were not checked",
        false => plan_of_built(&site).map(|_| "its binaries, secrets and host paths are there")?,
    };
    let config = arguments.config.display();
    println!("{config} and the annotations of its SQL files are valid; {rest}");
    Ok(())
}
