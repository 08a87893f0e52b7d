//! One run of wrk. A wrong answer, a failed connection or a missing log line fails the benchmark.

use std::fmt;
use std::process::Command;
use std::time::Duration;

use casemate_benches::{Result, Server};
use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};

pub(crate) const CONNECTIONS: u32 = 200;
const ROWS: u32 = 1_000_000;
const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/null/null.lua");

/// Time for a server to finish and log what wrk left behind.
const SETTLE: Duration = Duration::from_millis(300);

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mode {
    KeepAlive,
    OnePerConnection,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::KeepAlive => "keep-alive",
            Self::OnePerConnection => "one request per connection",
        })
    }
}

#[derive(Clone, Copy, Serialize)]
pub(crate) struct Sample {
    /// Requests a second.
    pub rate: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
    /// The server's CPU time for each request.
    pub cpu_us: f64,
}

/// The last line that the script prints. Times are in microseconds.
#[derive(Deserialize)]
struct Totals {
    good: u64,
    bad: u64,
    micros: f64,
    p50: f64,
    p99: f64,
    samples: Vec<(String, String)>,
}

pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

pub(crate) fn measure(server: &Server, mode: Mode, seconds: u32) -> Result<Sample> {
    let connection = match mode {
        Mode::KeepAlive => "keep-alive",
        Mode::OnePerConnection => "close",
    };
    // With fewer, wrk itself is the ceiling for short connections, and leaves a core part idle.
    let threads = cores().min(4);
    let mut wrk = Command::new("wrk");
    wrk.args([
        format!("-t{threads}"),
        format!("-c{CONNECTIONS}"),
        format!("-d{seconds}s"),
    ]);
    wrk.args([
        "--timeout",
        "10s",
        "-s",
        SCRIPT,
        &server.url,
        "--",
        &ROWS.to_string(),
        connection,
    ]);

    let before = server.cpu_time()?;
    let output = wrk.output()?;
    std::thread::sleep(SETTLE);
    let cpu = server.cpu_time()? - before;

    let printed = String::from_utf8_lossy(&output.stdout);
    let totals: Totals =
        serde_json::from_str(printed.lines().last().unwrap_or_default()).map_err(|_| {
            format!(
                "wrk failed:\n{printed}{}",
                String::from_utf8_lossy(&output.stderr)
            )
        })?;
    if totals.bad > 0 || totals.good == 0 {
        return Err(format!(
            "{} of {} requests failed:\n{printed}",
            totals.bad,
            totals.bad + totals.good
        )
        .into());
    }
    if let Some((x, y)) = totals
        .samples
        .iter()
        .find(|(x, y)| hex::encode(Sha1::digest(x)) != *y)
    {
        return Err(format!("row {x} came with the wrong hash, {y}").into());
    }
    let logged = server.take_logged_requests()?;
    if logged < totals.good {
        return Err(format!("only {logged} of {} requests were logged", totals.good).into());
    }
    Ok(Sample {
        rate: totals.good as f64 / totals.micros * 1e6,
        p50_ms: totals.p50 / 1e3,
        p99_ms: totals.p99 / 1e3,
        cpu_us: cpu.as_micros() as f64 / totals.good as f64,
    })
}
