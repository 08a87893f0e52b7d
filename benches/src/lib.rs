//! What the benchmarks share.
//!
//! - `database`: the engine to run on.
//! - `server`: starts and watches servers.
//! - `spread`: medians.
#![forbid(unsafe_code)]

mod database;
mod server;
mod spread;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

pub use database::{Kind, on};
pub use server::{Server, build_casemate, demo};
pub use spread::Spread;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The flags that every benchmark takes.
#[derive(clap::Args)]
pub struct Reporting {
    /// Also write the results, with every sample, to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Exit non-zero if a target is missed
    #[arg(long)]
    check: bool,
    /// cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

impl Reporting {
    pub fn deliver(
        &self,
        report: &(impl serde::Serialize + std::fmt::Display),
        meets_targets: bool,
    ) -> Result<()> {
        print!("{report}");
        if let Some(file) = &self.json {
            // cargo starts a benchmark in its package's directory, and the user means their own.
            let file = Path::new(&std::env::var_os("PWD").unwrap_or_default()).join(file);
            std::fs::write(&file, serde_json::to_vec_pretty(report)?)
                .map_err(|error| format!("cannot write {}: {error}", file.display()))?;
        }
        match self.check && !meets_targets {
            true => Err("a target was missed".into()),
            false => Ok(()),
        }
    }
}

pub fn require_wrk() -> Result<()> {
    match Command::new("wrk").arg("--version").output() {
        Ok(_) => Ok(()),
        Err(error) => Err(format!(
            "cannot run wrk: {error}\nhelp: install it, as with `apt install wrk`"
        )
        .into()),
    }
}

pub fn exit_code(result: Result<()>) -> ExitCode {
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
