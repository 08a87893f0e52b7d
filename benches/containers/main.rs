//! The experiments of *Resource Containers* (Banga, Druschel and Mogul, OSDI 1999) and *Defending
//! Against Denial of Service Attacks in Scout* (Spatscheck and Peterson, OSDI 1999). Each module gives
//! its method.
//!
//! - `shares`: CPU caps and weights.
//! - `accounting`: whether the accounts add up, and what they cost.
//! - `priority`: a high-priority client, while others saturate its service.
//! - `runaway`: a request that spins.
//! - `stream`: a stream's rate under load.
//! - `half_open`: a flood of half-open connections.
//! - `service`, `site`: what these are run with.

mod accounting;
mod half_open;
mod priority;
mod runaway;
mod service;
mod shares;
mod site;
mod stream;

use std::fmt;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use casemate_benches::{Reporting, Result, build_casemate, cores, exit_code};
use clap::{Parser, ValueEnum};
use serde::Serialize;

type Rounds = casemate_benches::Rounds<5>;

#[derive(Parser)]
#[command(name = "cargo bench --bench containers --")]
#[command(mut_arg("rounds", |rounds| rounds.default_value_if("smoke", "true", "1")))]
#[command(mut_arg("seconds", |seconds| seconds.default_value_if("smoke", "true", "1")))]
struct Arguments {
    /// Run only these
    #[arg(value_enum, value_name = "EXPERIMENT")]
    experiments: Vec<Experiment>,
    /// Only see that they run: one short round, and figures that mean nothing
    #[arg(long, conflicts_with_all = ["check", "seconds"])]
    smoke: bool,
    #[command(flatten)]
    rounds: Rounds,
    #[command(flatten)]
    reporting: Reporting,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "snake_case")]
enum Experiment {
    Shares,
    Accounting,
    Priority,
    Runaway,
    Stream,
    HalfOpen,
}

/// What every experiment is given.
struct Setup {
    /// The `casemate` command.
    program: PathBuf,
    rounds: Rounds,
    is_smoke: bool,
}

impl Setup {
    fn scale<T>(&self, full: T, smoke: T) -> T {
        if self.is_smoke { smoke } else { full }
    }

    /// Of one measurement.
    fn length(&self) -> Duration {
        let full = Duration::from_secs(self.rounds.seconds.into());
        self.scale(full, Duration::from_millis(300))
    }
}

/// What every experiment gives back.
#[derive(Serialize)]
struct Finding {
    meets_target: bool,
    figures: serde_json::Value,
    #[serde(skip)]
    text: String,
}

impl Finding {
    /// The figures' text is whole lines.
    fn new(figures: &(impl Serialize + fmt::Display), meets_target: bool) -> Result<Self> {
        Ok(Self {
            meets_target,
            figures: serde_json::to_value(figures)?,
            text: figures.to_string(),
        })
    }
}

#[derive(Serialize)]
struct Report {
    cores: usize,
    #[serde(flatten)]
    rounds: Rounds,
    is_smoke: bool,
    experiments: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    experiment: String,
    #[serde(flatten)]
    finding: Finding,
}

fn main() -> ExitCode {
    exit_code(match std::env::var_os("CASEMATE_CHILD") {
        Some(_) => service::main().map_err(|error| error.to_string().into()),
        None => run(&Arguments::parse()),
    })
}

fn run(arguments: &Arguments) -> Result<()> {
    let setup = Setup {
        program: build_casemate()?,
        rounds: arguments.rounds,
        is_smoke: arguments.smoke,
    };
    let chosen = match &arguments.experiments[..] {
        [] => Experiment::value_variants(),
        some => some,
    };
    let experiments = chosen.iter().map(|&one| measure(one, &setup));
    let report = Report {
        cores: cores(),
        rounds: arguments.rounds,
        is_smoke: arguments.smoke,
        experiments: experiments.collect::<Result<_>>()?,
    };
    let meets_targets = (report.experiments.iter()).all(|entry| entry.finding.meets_target);
    arguments.reporting.deliver(&report, meets_targets)
}

fn measure(experiment: Experiment, setup: &Setup) -> Result<Entry> {
    let value = experiment.to_possible_value().expect("none is hidden");
    let name = value.get_name();
    let finding = match experiment {
        Experiment::Shares => shares::run(setup),
        Experiment::Accounting => accounting::run(setup),
        Experiment::Priority => priority::run(setup),
        Experiment::Runaway => runaway::run(setup),
        Experiment::Stream => stream::run(setup),
        Experiment::HalfOpen => half_open::run(setup),
    };
    Ok(Entry {
        experiment: name.to_owned(),
        finding: finding.map_err(|error| format!("{name}: {error}"))?,
    })
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "\n{} cores, shared with the clients.", self.cores)?;
        match self.is_smoke {
            true => writeln!(f, "A smoke run: its figures mean nothing.")?,
            false => writeln!(f, "{}", self.rounds)?,
        }
        (self.experiments.iter())
            .try_for_each(|entry| write!(f, "\n{}: {}", entry.experiment, entry.finding.text))
    }
}
