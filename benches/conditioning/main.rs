//! What one address range can do to the clients of another. `docs/performance.md` gives the method.
//!
//! - `held`: connections that are held open.
//! - `idle`: their cost in memory.
//! - `greedy`: a range that saturates a slow service.
//! - `service`, `site`: what these are run with.

mod greedy;
mod held;
mod idle;
mod service;
mod site;

use std::fmt;
use std::process::ExitCode;
use std::time::Duration;

use casemate_benches::client::Range;
use casemate_benches::{Reporting, Result, build_casemate, cores, exit_code};
use clap::{Parser, ValueEnum};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::Serialize;

use crate::greedy::Slowness;
use crate::held::Hold;
use crate::site::{Delivery, Plan};

type Rounds = casemate_benches::Rounds<5>;

const LIGHT: Range = Range(1);
const HEAVY: Range = Range(2);

#[derive(Parser)]
#[command(name = "cargo bench --bench conditioning --")]
#[command(mut_arg("seconds", |seconds| seconds.default_value("1")))]
#[command(mut_arg("rounds", |rounds| rounds.default_value_if("smoke", "true", "1")))]
struct Arguments {
    /// Run only these cases
    #[arg(long = "case", value_enum, value_delimiter = ',')]
    cases: Vec<Case>,
    /// Run only this delivery
    #[arg(long, value_enum)]
    delivery: Option<Delivery>,
    /// Only see that every case runs: few connections, one short round, and figures that mean nothing
    #[arg(long, conflicts_with_all = ["check", "seconds"])]
    smoke: bool,
    #[command(flatten)]
    rounds: Rounds,
    #[command(flatten)]
    reporting: Reporting,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Case {
    Incomplete,
    Exhausted,
    SlowHeaders,
    SlowBodies,
    SlowReads,
    Idle,
    GreedyCpu,
    GreedySemaphore,
}

/// How many connections each case has, and how long its parts last.
struct Scale {
    rounds: Rounds,
    length: Duration,
    incomplete: usize,
    descriptor_limit: usize,
    slow: usize,
    /// The longest that slowhttptest is given to open its connections.
    ramp: Duration,
    /// What is then given to filling slow readers' buffers, and to closing those over the cap.
    settle: Duration,
    idle: usize,
    greedy: usize,
    /// What the dispatcher is given to find a limit, before the light client is measured.
    search: Duration,
}

impl Scale {
    fn full(rounds: Rounds) -> Self {
        Self {
            rounds,
            length: Duration::from_secs(rounds.seconds.into()),
            incomplete: 15_000,
            descriptor_limit: 4096,
            slow: 1000,
            ramp: Duration::from_secs(3),
            settle: Duration::from_secs(4),
            idle: 10_000,
            greedy: 200,
            search: Duration::from_secs(15),
        }
    }

    fn smoke(rounds: Rounds) -> Self {
        Self {
            length: Duration::from_millis(50),
            incomplete: 200,
            descriptor_limit: 512,
            slow: 20,
            ramp: Duration::from_secs(30),
            settle: Duration::ZERO,
            idle: 200,
            greedy: 12,
            search: Duration::ZERO,
            ..Self::full(rounds)
        }
    }
}

#[derive(Serialize)]
struct Report {
    cores: usize,
    #[serde(flatten)]
    rounds: Rounds,
    is_smoke: bool,
    cases: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    case: String,
    delivery: Delivery,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Outcome {
    Held(held::Comparison),
    Idle(idle::Cost),
    Greedy(greedy::Comparison),
}

fn main() -> ExitCode {
    exit_code(match std::env::var_os("CASEMATE_CHILD") {
        Some(_) => service::main().map_err(|error| error.to_string().into()),
        None => run(&Arguments::parse()),
    })
}

fn run(arguments: &Arguments) -> Result<()> {
    let scale = match arguments.smoke {
        true => Scale::smoke(arguments.rounds),
        false => Scale::full(arguments.rounds),
    };
    // The dispatcher keeps an eighth of them for itself.
    allow_descriptors((scale.incomplete * 7 / 6).max(scale.descriptor_limit * 2))?;
    let program = build_casemate()?;

    let is_chosen = |case: &&Case| arguments.cases.is_empty() || arguments.cases.contains(case);
    let mut cases = Vec::new();
    for &case in Case::value_variants().iter().filter(is_chosen) {
        let all = Delivery::value_variants();
        // Most of a smoke run is the starting of sites, so its cases take the deliveries by turns.
        let by_turns = arguments.smoke.then(|| all[cases.len() % all.len()]);
        let only = arguments.delivery.or(by_turns);
        for &delivery in all {
            if only.is_none_or(|chosen| chosen == delivery) {
                let plan = Plan {
                    program: &program,
                    delivery,
                    conditioning: true,
                    concurrency: None,
                    descriptors: None,
                };
                cases.push(measure(case, plan, &scale)?);
            }
        }
    }
    let meets_targets = cases.iter().all(|entry| match &entry.outcome {
        Outcome::Held(it) => it.meets_target(),
        Outcome::Idle(it) => it.meets_target(),
        Outcome::Greedy(it) => it.meets_target(),
    });
    let report = Report {
        cores: cores(),
        rounds: arguments.rounds,
        is_smoke: arguments.smoke,
        cases,
    };
    arguments.reporting.deliver(&report, meets_targets)
}

fn measure(case: Case, plan: Plan<'_>, scale: &Scale) -> Result<Entry> {
    let value = case.to_possible_value().expect("none is hidden");
    let title = format!("{}, {}", value.get_name(), plan.delivery.name());
    let held = |hold| held::compare(hold, plan, scale, &title).map(Outcome::Held);
    let greedy = |slowness| greedy::compare(slowness, plan, scale, &title).map(Outcome::Greedy);
    Ok(Entry {
        case: value.get_name().to_owned(),
        delivery: plan.delivery,
        outcome: match case {
            Case::Incomplete => held(Hold::Incomplete),
            Case::Exhausted => held(Hold::Exhausted),
            Case::SlowHeaders => held(Hold::SlowHeaders),
            Case::SlowBodies => held(Hold::SlowBodies),
            Case::SlowReads => held(Hold::SlowReads),
            Case::Idle => idle::measure(plan, scale).map(Outcome::Idle),
            Case::GreedyCpu => greedy(Slowness::Cpu),
            Case::GreedySemaphore => greedy(Slowness::Semaphore),
        }?,
    })
}

fn allow_descriptors(needed: usize) -> Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if maximum.is_some_and(|maximum| maximum < needed as u64) {
        let help = format!("raise the hard limit, as with `ulimit -Hn {needed}`");
        return Err(format!("this needs {needed} open files\nhelp: {help}").into());
    }
    let current = maximum;
    Ok(setrlimit(Resource::Nofile, Rlimit { current, maximum })?)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "\n{} cores, shared with the clients.", self.cores)?;
        match self.is_smoke {
            true => writeln!(f, "A smoke run: its figures mean nothing.")?,
            false => writeln!(f, "{}", self.rounds)?,
        }
        self.cases.iter().try_for_each(|entry| {
            write!(f, "\n{}, {}: ", entry.case, entry.delivery.name())?;
            match &entry.outcome {
                Outcome::Held(it) => it.fmt(f),
                Outcome::Idle(it) => it.fmt(f),
                Outcome::Greedy(it) => it.fmt(f),
            }
        })
    }
}
