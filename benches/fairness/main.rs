//! What one service's flood of slow queries does to another's latency. `docs/performance.md` gives
//! the method and the results.
//!
//! - `service`: the two services.
//! - `report`: medians, ratios and the target.

mod report;
mod service;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Command, ExitCode};
use std::thread::sleep;
use std::time::Duration;

use casemate_benches::{
    Kind, Reporting, Result, Server, build_casemate, exit_code, on, require_wrk,
};
use clap::Parser;
use serde::Deserialize;

use crate::report::{Comparison, Report, Sample};

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fairness");

/// The quick service's clients: one alone, and enough to keep the machine busy.
const CONNECTIONS: [u32; 2] = [1, 50];

/// The flood begins this long before a measurement, and ends this long after it.
const MARGIN: Duration = Duration::from_millis(500);

#[derive(Parser)]
#[command(name = "cargo bench --bench fairness --")]
struct Arguments {
    /// The engine; the benchmark starts a server of its own
    #[arg(long, value_enum, default_value = "sqlite")]
    database: Kind,
    /// How many times each case is measured
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u32).range(1..=100))]
    rounds: u32,
    /// How long each measurement lasts
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u32).range(1..=60))]
    seconds: u32,
    #[command(flatten)]
    reporting: Reporting,
}

fn main() -> ExitCode {
    exit_code(match std::env::var_os("CASEMATE_CHILD") {
        Some(_) => service::main().map_err(|error| error.to_string().into()),
        None => run(&Arguments::parse()),
    })
}

fn run(arguments: &Arguments) -> Result<()> {
    require_wrk()?;
    let scratch = tempfile::tempdir()?;
    let (program, database) = (build_casemate()?, arguments.database.start()?);
    let config = on(database.as_ref(), include_str!("site.toml"))
        .replace("HERE", HERE)
        .replace("PROGRAM", &std::env::current_exe()?.to_string_lossy());
    let site = Server::casemate(&program, &scratch.path().join("site"), &config)?;

    let mut comparisons = Vec::new();
    for connections in CONNECTIONS {
        let quiet = || measure(&site, connections, arguments.seconds);
        quiet()?;
        let mut samples = [const { Vec::new() }; 3];
        for round in 1..=arguments.rounds {
            eprintln!(
                "{connections} connections: round {round} of {}",
                arguments.rounds
            );
            samples[0].push(quiet()?);
            samples[1].push(flooded(&site, connections, arguments.seconds)?);
            samples[2].push(quiet()?);
        }
        comparisons.push(Comparison::new(connections, samples));
    }
    let report = Report::new(
        arguments.database,
        arguments.rounds,
        arguments.seconds,
        comparisons,
    );
    arguments.reporting.deliver(&report, report.meets_target())
}

fn flooded(site: &Server, connections: u32, seconds: u32) -> Result<Sample> {
    let lasts = Duration::from_secs(seconds.into()) + 2 * MARGIN;
    let mut flood = TcpStream::connect(site.url.trim_start_matches("http://"))?;
    write!(
        flood,
        "GET /flood/{} HTTP/1.1\r\nHost: bench\r\nConnection: close\r\n\r\n",
        lasts.as_millis()
    )?;
    sleep(MARGIN);
    let sample = measure(site, connections, seconds)?;
    let mut response = String::new();
    flood.read_to_string(&mut response)?;
    let answered = response
        .split_once("\r\n\r\n")
        .and_then(|(_, body)| body.parse::<f64>().ok());
    let answered = answered.filter(|&answered| answered > 0.0);
    let answered = answered.ok_or_else(|| format!("the flood got no work done:\n{response}"))?;
    // For its last calls to be cancelled.
    sleep(MARGIN);
    Ok(Sample {
        slow_rate: answered / lasts.as_secs_f64(),
        ..sample
    })
}

/// What the script prints.
#[derive(Deserialize)]
struct Totals {
    requests: f64,
    bad: u64,
    micros: f64,
    p50: f64,
    p99: f64,
}

fn measure(site: &Server, connections: u32, seconds: u32) -> Result<Sample> {
    let output = Command::new("wrk")
        .args(["-t1", &format!("-c{connections}"), &format!("-d{seconds}s")])
        .args([
            "--timeout",
            "10s",
            "-s",
            &format!("{HERE}/quick.lua"),
            &format!("{}/quick", site.url),
        ])
        .output()?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let totals = serde_json::from_str::<Totals>(printed.lines().last().unwrap_or_default()).ok();
    let totals = totals.filter(|totals| totals.bad == 0 && totals.requests > 0.0);
    let totals = totals.ok_or_else(|| format!("requests failed:\n{printed}"))?;
    site.take_logged_requests()?;
    Ok(Sample {
        rate: totals.requests / totals.micros * 1e6,
        p50_ms: totals.p50 / 1e3,
        p99_ms: totals.p99 / 1e3,
        slow_rate: 0.0,
    })
}
