//! The null-service workload of the OKWS paper, against Casemate and against a plain axum + sqlx
//! server. `docs/performance.md` gives the method and the results.
//!
//! - `server`: starts and watches the servers.
//! - `peer`: the plain server, which is this program run again.
//! - `load`: one checked run of wrk.
//! - `report`: medians, ratios and targets.

mod load;
mod peer;
mod report;
mod server;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;

use crate::load::{Mode, Sample};
use crate::peer::Tuning;
use crate::report::{Comparison, Report};
use crate::server::Server;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Seconds of load that each server gets before it is measured.
const WARM_UP: u32 = 1;

#[derive(Parser)]
#[command(name = "cargo bench --bench null --")]
struct Arguments {
    /// How many times each server is measured in each mode
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u32).range(1..=100))]
    rounds: u32,
    /// How long each measurement lasts
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..=60))]
    seconds: u32,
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

fn main() -> ExitCode {
    let result = match std::env::var(peer::SETTINGS) {
        Ok(settings) => peer::main(&settings),
        Err(_) => run(Arguments::parse()),
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run(arguments: Arguments) -> Result<()> {
    load::require_wrk()?;
    let scratch = tempfile::tempdir()?;
    let program = server::build_casemate()?;
    let casemate = Server::casemate(&program, &scratch.path().join("casemate"))?;
    let control = Server::casemate(&program, &scratch.path().join("control"))?;
    let data = scratch.path().join("peer.db");
    peer::copy_database(
        &scratch.path().join("casemate/dbproxy.main/files/main.db"),
        &data,
    )?;

    let mut comparisons = Vec::new();
    for mode in [Mode::KeepAlive, Mode::OnePerConnection] {
        let tuning = best_tuning(&data, mode, arguments.seconds.div_ceil(2))?;
        let peer = Server::peer(&data, tuning)?;
        let samples = interleave([&casemate, &peer, &control], mode, &arguments)?;
        comparisons.push(Comparison::new(mode, tuning, samples));
    }

    let report = Report::new(arguments.rounds, arguments.seconds, comparisons);
    print!("{report}");
    if let Some(file) = arguments.json {
        // cargo starts a benchmark in its package's directory, and the user means their own.
        let file = PathBuf::from(std::env::var_os("PWD").unwrap_or_default()).join(file);
        std::fs::write(&file, serde_json::to_vec_pretty(&report)?)
            .map_err(|error| format!("cannot write {}: {error}", file.display()))?;
    }
    match arguments.check && !report.meets_targets() {
        true => Err("a target was missed".into()),
        false => Ok(()),
    }
}

/// The peer is measured at whichever of its settings is fastest here.
fn best_tuning(data: &Path, mode: Mode, seconds: u32) -> Result<Tuning> {
    let mut best: Option<(Tuning, f64)> = None;
    for tuning in Tuning::candidates() {
        let peer = Server::peer(data, tuning)?;
        load::measure(&peer, mode, WARM_UP)?;
        let rate = load::measure(&peer, mode, seconds)?.rate;
        eprintln!("{mode}: the peer with {tuning}: {rate:.0} requests a second");
        if best.is_none_or(|(_, best)| rate > best) {
            best = Some((tuning, rate));
        }
    }
    Ok(best.ok_or("the peer has no settings to try")?.0)
}

/// Each round starts with another server, so that none always follows the same one.
fn interleave(
    servers: [&Server; 3],
    mode: Mode,
    arguments: &Arguments,
) -> Result<[Vec<Sample>; 3]> {
    for server in servers {
        load::measure(server, mode, WARM_UP)?;
    }
    let mut samples = [const { Vec::new() }; 3];
    for round in 0..arguments.rounds as usize {
        eprintln!("{mode}: round {} of {}", round + 1, arguments.rounds);
        for place in (round..round + servers.len()).map(|turn| turn % servers.len()) {
            samples[place].push(load::measure(servers[place], mode, arguments.seconds)?);
        }
    }
    Ok(samples)
}
