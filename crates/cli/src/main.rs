//! The `casemate` command. The daemons are hidden subcommands of it.
//!
//! As root it reads the config and the SQL files, makes a plan of them, and becomes the launcher.
//! It links the daemons' code, and calls that only in a jailed process.
//!
//! - `arguments`: commands and flags.
//! - `site`: the config and the SQL files, checked against each other.
//! - `cargo`: finds and builds services' binaries.
//! - `plan`: what each process is told, and which channels it gets.
#![forbid(unsafe_code)]

mod arguments;
mod cargo;
mod plan;
mod site;

use std::process::ExitCode;

use clap::Parser;

use crate::arguments::{Arguments, Command, Daemon, Serving, SiteArguments};
use crate::cargo::Binaries;
use crate::site::Site;

/// Every error displays as its cause, its place if it has one, and its fix.
type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    let Arguments { site, command } = Arguments::parse();
    let result = match command {
        Command::Dev { serving, profile } => {
            serve(&site, &serving, |site| cargo::build(&site.config, &profile))
        }
        Command::Run { serving } => serve(&site, &serving, |site| cargo::find(&site.config)),
        Command::Check => check(&site),
        Command::Daemon { daemon, .. } => {
            return match daemon {
                Daemon::Dispatcher => casemate_dispatcher::main(),
                Daemon::Dbproxy => casemate_dbproxy::main(),
                Daemon::Logger => casemate_logger::main(),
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

fn serve(
    arguments: &SiteArguments,
    serving: &Serving,
    binaries: impl FnOnce(&Site) -> Result<Binaries>,
) -> Result<()> {
    let mut site = Site::load(arguments)?;
    if let Some(address) = serving.listen {
        site.config.listeners[0].address.value = address;
    }
    let plan = plan::make(&site, &binaries(&site)?)?;
    casemate_launcher::run(plan).map_err(|error| site.locate(error))
}

fn check(arguments: &SiteArguments) -> Result<()> {
    Site::load(arguments)?;
    println!(
        "{} and the annotations of its SQL files are valid",
        arguments.config.display()
    );
    Ok(())
}
