//! Static files of 1 KB and 1 MB, from Casemate and from nginx with as many workers.
//! `docs/performance.md` gives the method and the results.
//!
//! - `nginx`: starts the peer.
//! - `report`: ratios and the target.

mod nginx;
mod report;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use casemate_benches::{
    Reporting, Result, Sample, Server, WARM_UP, Wrk, build_casemate, exit_code, fastest,
    require_wrk,
};
use clap::Parser;

use crate::nginx::{Nginx, Tuning};
use crate::report::{Comparison, Report};

/// Each file's name for people, its size, and how many connections ask for it.
const FILES: [(&str, u64, u32); 2] = [("1 KB", 1 << 10, 200), ("1 MB", 1 << 20, 50)];

type Rounds = casemate_benches::Rounds<16>;

#[derive(Parser)]
#[command(name = "cargo bench --bench static --")]
struct Arguments {
    /// How many processes serve files, in each server
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=64))]
    workers: u32,
    #[command(flatten)]
    rounds: Rounds,
    #[command(flatten)]
    reporting: Reporting,
}

fn main() -> ExitCode {
    exit_code(run(&Arguments::parse()))
}

fn run(arguments: &Arguments) -> Result<()> {
    let Arguments {
        workers, rounds, ..
    } = *arguments;
    require_wrk()?;
    let scratch = tempfile::tempdir()?;
    let root = scratch.path().join("public");
    let nginx = Nginx::find(scratch.path(), &root, workers)?;
    fs::create_dir(&root)?;
    // Both servers read the files as users of their own.
    for directory in [scratch.path(), &root] {
        fs::set_permissions(directory, Permissions::from_mode(0o755))?;
    }

    // The path is absolute, so the bundle leaves it be, and all servers read the very same files.
    let config = format!(
        "[[listener]]\naddress = '127.0.0.1:0'\n\
         [service.files]\nstatic = {root:?}\nroutes = ['/']\nworkers = {workers}\n"
    );
    let program = build_casemate()?;
    let site = |name| Server::casemate(&program, &scratch.path().join(name), &config);
    let (casemate, control) = (site("casemate")?, site("control")?);

    let mut comparisons = Vec::new();
    for (name, size, connections) in FILES {
        let file = File::write(&root, size, connections)?;
        let tuning = fastest(format!("{name}: nginx"), Tuning::ALL, |tuning| {
            let peer = nginx.start(tuning)?;
            file.compare(&peer)?;
            Ok(file.measure(&peer, rounds.seconds)?.rate)
        })?;
        let peer = nginx.start(tuning)?;
        let servers = [&casemate, &peer, &control];
        servers.iter().try_for_each(|server| file.compare(server))?;
        let samples = rounds.interleave(name, servers, |it, seconds| file.measure(it, seconds))?;
        comparisons.push(Comparison::new(name, connections, tuning, samples));
    }
    let report = Report::new(nginx.version, workers, rounds, comparisons);
    arguments.reporting.deliver(&report, report.meets_target())
}

struct File {
    path: PathBuf,
    target: String,
    size: u64,
    connections: u32,
}

impl File {
    fn write(root: &Path, size: u64, connections: u32) -> Result<Self> {
        let path = root.join(format!("{size}.txt"));
        let lines = (0..size / 8).map(|line| format!("{line:07}\n"));
        fs::write(&path, lines.collect::<String>())?;
        fs::set_permissions(&path, Permissions::from_mode(0o644))?;
        Ok(Self {
            path,
            target: format!("/{size}.txt"),
            size,
            connections,
        })
    }

    /// The warm-up, in which every byte is checked. That slows wrk, and would hide any difference
    /// between the servers, so the measurements check only statuses and lengths.
    fn compare(&self, server: &Server) -> Result<()> {
        let wrk = Wrk {
            script: &["static/compare.lua", &self.path.to_string_lossy()],
            ..Wrk::new(self.connections, &self.target)
        };
        wrk.run(server, WARM_UP).map(drop)
    }

    fn measure(&self, server: &Server, seconds: u32) -> Result<Sample> {
        let (sample, totals) = Wrk::new(self.connections, &self.target).run(server, seconds)?;
        match totals.bytes / totals.requests {
            each if each < self.size => Err(format!("a response had {each} bytes").into()),
            _ => Ok(sample),
        }
    }
}
