//! `casemate dev`: builds a site, runs it, and swaps in what changes.
//!
//! It trusts the checkout, whose build scripts it runs. It holds no socket and no secret. The
//! launcher forks, and so must have one thread: it is a child of this process, and is asked for
//! changes through the admin socket, as an operator would ask.
//!
//! - `session`: the loop. `agenda` decides what it does next, and `progress` says so.
//! - What has changed: `inputs` (which files matter, and why), `watch` (when to look), `snapshot`.
//! - Building: `build`, `code` (what a build reads), `shelf` (where whole binaries are kept).
//! - Children: `launcher`, and cargo on a `leash`, as the user behind `sudo`.
//! - `migrations`: advice for one that was edited too late. `https`: the local certificate.
//! - `egress`: doing without namespaces.

mod agenda;
mod build;
mod code;
mod egress;
mod https;
mod inputs;
mod launcher;
mod leash;
mod migrations;
mod progress;
mod session;
mod shelf;
mod snapshot;
mod watch;

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use clap::{Args, Subcommand};

use crate::arguments::{Serving, SiteArguments};

#[derive(Args)]
#[command(disable_help_subcommand = true)]
pub(crate) struct DevArguments {
    #[command(flatten)]
    serving: Serving,
    /// The cargo profile to build with [default: `profile` under [dev], or else dev]
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Serve the first listener over HTTPS, with a self-signed certificate
    #[arg(long)]
    https: bool,
    #[command(subcommand)]
    child: Option<Child>,
}

#[derive(Subcommand)]
enum Child {
    #[command(hide = true)]
    Launcher { parent: i32, shelf: PathBuf },
    #[command(hide = true)]
    Cargo {
        #[arg(last = true)]
        arguments: Vec<OsString>,
    },
}

pub(crate) fn main(site: &SiteArguments, dev: &DevArguments) -> ExitCode {
    let (result, failure) = match &dev.child {
        None => (session::run(site, dev.profile.as_deref()), 1),
        Some(Child::Launcher { parent, shelf }) => (launcher::main(site, dev, *parent, shelf), 1),
        Some(Child::Cargo { arguments }) => (leash::become_cargo(arguments), leash::NO_CARGO),
    };
    result.unwrap_or_else(|error| {
        report(&*error);
        failure.into()
    })
}

/// The terminal may have been closed, and `eprintln!` would then panic.
fn report(error: &dyn std::error::Error) {
    let _ = writeln!(std::io::stderr(), "error: {error}");
}

/// This very program, even if a build has replaced its file since.
fn own_program() -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("casemate");
    command
}
