//! How soon the demo site serves again after `kill -9` of each of its processes, under load.
//! `docs/performance.md` gives the method and the results.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use casemate_benches::{
    Reporting, Result, Server, Spread, build_casemate, demo, exit_code, require_wrk, verdict,
};
use clap::Parser;
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

const TARGET_MS: f64 = 2000.0;
const GIVE_UP: Duration = Duration::from_secs(20);
/// One request for each service that has routes, and its status.
const PROBES: [(&str, u16); 9] = [
    ("/null?id=5", 200),
    ("/", 200),
    ("/chat", 200),
    ("/echo", 200),
    ("/files/none", 404),
    ("/guestbook", 200),
    ("/hello", 200),
    ("/static/site.css", 200),
    ("/uploads", 200),
];
/// Five early exits in a row would mark a service broken.
const ROUNDS: usize = 4;

#[derive(Parser)]
#[command(name = "cargo bench --bench recovery --")]
struct Arguments {
    #[command(flatten)]
    reporting: Reporting,
}

/// Milliseconds, by the member that was killed.
#[derive(Serialize)]
struct Report(BTreeMap<String, Spread>);

#[derive(Deserialize)]
struct Status {
    members: Vec<Member>,
}

#[derive(Deserialize)]
struct Member {
    name: String,
    state: String,
    processes: Vec<Process>,
}

#[derive(Deserialize)]
struct Process {
    pid: i32,
}

fn main() -> ExitCode {
    exit_code(run(&Arguments::parse()))
}

fn run(arguments: &Arguments) -> Result<()> {
    require_wrk()?;
    let scratch = tempfile::tempdir()?;
    let (program, state) = (build_casemate()?, scratch.path().join("site"));
    let site = Server::casemate(&program, &state, &demo()?)?;
    let mut wrk = Command::new("wrk");
    let mut load = wrk
        .args([
            "-t1",
            "-c200",
            "-d60s",
            &format!("{}{}", site.url, PROBES[0].0),
        ])
        .stdout(Stdio::null())
        .spawn()?;

    let report = kill_each_in_turn(&site, || running(&program, &state));
    load.kill().and(load.wait())?;
    let report = report?;
    arguments.reporting.deliver(&report, report.meets_target())
}

fn kill_each_in_turn(
    site: &Server,
    running: impl Fn() -> Option<BTreeMap<String, i32>>,
) -> Result<Report> {
    let mut samples = BTreeMap::<String, Vec<f64>>::new();
    for _ in 0..ROUNDS {
        for (name, pid) in running().ok_or("the site gave no status")? {
            std::thread::sleep(Duration::from_millis(300));
            let killed = Instant::now();
            kill_process(
                Pid::from_raw(pid).ok_or("a process has no number")?,
                Signal::KILL,
            )?;
            let is_replaced =
                || running().is_some_and(|now| now.get(&name).is_some_and(|&new| new != pid));
            while !(is_replaced() && PROBES.iter().all(|&probe| is_served(site, probe))) {
                if killed.elapsed() > GIVE_UP {
                    return Err(format!("the site did not recover from the loss of {name}").into());
                }
            }
            samples
                .entry(name)
                .or_default()
                .push(killed.elapsed().as_secs_f64() * 1e3);
        }
    }
    Ok(Report(
        samples
            .into_iter()
            .map(|(name, times)| (name, Spread::new(times)))
            .collect(),
    ))
}

/// The process of each member that is running and ready.
fn running(program: &Path, state: &Path) -> Option<BTreeMap<String, i32>> {
    let output = Command::new(program)
        .args(["status", "--json", "--state-dir"])
        .arg(state)
        .output()
        .ok()?;
    let status: Status = serde_json::from_slice(&output.stdout).ok()?;
    let running = status
        .members
        .into_iter()
        .filter(|member| member.state == "running");
    running
        .map(|member| Some((member.name, member.processes.first()?.pid)))
        .collect()
}

fn is_served(site: &Server, (path, status): (&str, u16)) -> bool {
    let ask = || -> std::io::Result<bool> {
        let mut connection = TcpStream::connect(site.url.trim_start_matches("http://"))?;
        connection.set_read_timeout(Some(GIVE_UP))?;
        connection.write_all(
            format!("GET {path} HTTP/1.1\r\nHost: demo\r\nConnection: close\r\n\r\n").as_bytes(),
        )?;
        let mut response = Vec::new();
        connection.read_to_end(&mut response)?;
        Ok(response.starts_with(format!("HTTP/1.1 {status} ").as_bytes()))
    };
    ask().unwrap_or(false)
}

impl Report {
    fn meets_target(&self) -> bool {
        self.0.values().all(|times| times.highest <= TARGET_MS)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "\nMilliseconds from kill -9 until the process is replaced and every route is served."
        )?;
        writeln!(
            f,
            "Median (lowest–highest) of {ROUNDS} kills in a row, under load from 200 connections.\n"
        )?;
        for (name, times) in &self.0 {
            writeln!(f, "  {name:<22}{}", times.text(0))?;
        }
        let verdict = verdict(self.meets_target());
        writeln!(f, "  Target {TARGET_MS} for the highest: {verdict}.")
    }
}
