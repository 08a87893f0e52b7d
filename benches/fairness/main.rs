//! What one service's flood of slow queries does to another's latency. `docs/performance.md` gives
//! the method and the results.
//!
//! - `service`: the two services.
//! - `report`: ratios and the target.

mod report;
mod service;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::ExitCode;
use std::thread::sleep;
use std::time::Duration;

use casemate_benches::{
    Kind, Reporting, Result, Server, Wrk, build_casemate, exit_code, on, require_wrk,
};
use clap::Parser;

use crate::report::{Comparison, Report, Sample};

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fairness");

/// The quick service's clients: one alone, and enough to keep the machine busy.
const CONNECTIONS: [u32; 2] = [1, 50];

/// The flood begins this long before a measurement, and ends this long after it.
const MARGIN: Duration = Duration::from_millis(500);

type Rounds = casemate_benches::Rounds<7>;

#[derive(Parser)]
#[command(name = "cargo bench --bench fairness --")]
struct Arguments {
    /// The engine; the benchmark starts a server of its own
    #[arg(long, value_enum, default_value = "sqlite")]
    database: Kind,
    #[command(flatten)]
    rounds: Rounds,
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

    let rounds = arguments.rounds;
    let mut comparisons = Vec::new();
    for connections in CONNECTIONS {
        quiet(&site, connections, rounds.seconds)?;
        let samples = rounds.interleave(
            format!("{connections} connections"),
            [quiet, flooded, quiet],
            |case, seconds| case(&site, connections, seconds),
        )?;
        comparisons.push(Comparison::new(connections, samples));
    }
    let report = Report {
        database: arguments.database,
        rounds,
        comparisons,
    };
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
    let sample = quiet(site, connections, seconds)?;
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

fn quiet(site: &Server, connections: u32, seconds: u32) -> Result<Sample> {
    let wrk = Wrk {
        threads: 1,
        ..Wrk::new(connections, "/quick")
    };
    Ok(Sample {
        quick: wrk.run(site, seconds)?.0,
        slow_rate: 0.0,
    })
}
