//! The null-service workload of the OKWS paper, against Casemate and against a plain axum + sqlx
//! server. `docs/performance.md` gives the method and the results.
//!
//! - `peer`: the plain server, which is this program run again.
//! - `load`: one checked run of wrk.
//! - `report`: medians, ratios and targets.

mod load;
mod peer;
mod report;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::ExitCode;

use casemate_benches::{
    Kind, Reporting, Result, Server, build_casemate, demo, exit_code, on, require_wrk,
};
use clap::Parser;

use crate::load::{Mode, Sample};
use crate::peer::{Data, Tuning};
use crate::report::{Comparison, Report};

const WAIVE_ALL: &str =
    "[jail]\nwaive = ['mount', 'network', 'ipc', 'pid', 'landlock', 'seccomp']\n";

/// Seconds of load that each server gets before it is measured.
const WARM_UP: u32 = 1;

#[derive(Parser)]
#[command(name = "cargo bench --bench null --")]
struct Arguments {
    /// The engine; the benchmark starts a server of its own
    #[arg(long, value_enum, default_value = "sqlite")]
    database: Kind,
    /// How many times each server is measured in each mode
    #[arg(long, default_value_t = 16, value_parser = clap::value_parser!(u32).range(1..=100))]
    rounds: u32,
    /// How long each measurement lasts
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u32).range(1..=60))]
    seconds: u32,
    #[command(flatten)]
    reporting: Reporting,
}

fn main() -> ExitCode {
    exit_code(match std::env::var(peer::SETTINGS) {
        Ok(settings) => peer::main(&settings),
        Err(_) => run(Arguments::parse()),
    })
}

fn run(arguments: Arguments) -> Result<()> {
    require_wrk()?;
    let scratch = tempfile::tempdir()?;
    let program = build_casemate()?;
    let database = arguments.database.start()?;
    let demo = on(database.as_ref(), &demo()?);
    let site = |name, config: &str| Server::casemate(&program, &scratch.path().join(name), config);
    let (casemate, control) = (site("casemate", &demo)?, site("control", &demo)?);
    // With no mounts, its processes have to walk to their files.
    fs::set_permissions(&scratch, Permissions::from_mode(0o711))?;
    let unjailed = site("unjailed", &(demo + WAIVE_ALL))?;
    let data = match &database {
        Some(database) => {
            // Or the server would gather its statistics, and tidy the new rows, during the rounds.
            database.sql(match arguments.database {
                Kind::Postgres => "VACUUM ANALYZE tab",
                _ => "ANALYZE TABLE tab",
            });
            Data::on_server(database)
        }
        None => Data::copy_of(
            &scratch.path().join("casemate/dbproxy.main/files/main.db"),
            scratch.path().join("peer.db"),
        )?,
    };
    let start_peer = |tuning| peer::start(&data, scratch.path(), tuning);

    let mut comparisons = Vec::new();
    for mode in [Mode::KeepAlive, Mode::OnePerConnection] {
        let tuning = best_tuning(start_peer, mode, arguments.seconds)?;
        let peer = start_peer(tuning)?;
        let samples = interleave([&casemate, &peer, &control, &unjailed], mode, &arguments)?;
        comparisons.push(Comparison::new(mode, tuning, samples));
    }

    let report = Report::new(
        arguments.database,
        arguments.rounds,
        arguments.seconds,
        comparisons,
    );
    arguments.reporting.deliver(&report, report.meets_targets())
}

/// The peer is measured at whichever of its settings is fastest here.
fn best_tuning(
    start_peer: impl Fn(Tuning) -> Result<Server>,
    mode: Mode,
    seconds: u32,
) -> Result<Tuning> {
    let mut best: Option<(Tuning, f64)> = None;
    for tuning in Tuning::candidates() {
        let peer = start_peer(tuning)?;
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
    servers: [&Server; 4],
    mode: Mode,
    arguments: &Arguments,
) -> Result<[Vec<Sample>; 4]> {
    for server in servers {
        load::measure(server, mode, WARM_UP)?;
    }
    let mut samples = [const { Vec::new() }; 4];
    for round in 0..arguments.rounds as usize {
        eprintln!("{mode}: round {} of {}", round + 1, arguments.rounds);
        for place in (round..round + servers.len()).map(|turn| turn % servers.len()) {
            samples[place].push(load::measure(servers[place], mode, arguments.seconds)?);
        }
    }
    Ok(samples)
}
