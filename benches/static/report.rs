//! Ratios and the target.

use std::fmt;

use casemate_benches::{Machine, Sample, Summary, table, verdict};
use serde::Serialize;

use crate::Rounds;
use crate::nginx::Tuning;

/// Of nginx's rate.
const TARGET: f64 = 0.8;

#[derive(Serialize)]
pub(crate) struct Report {
    nginx_version: String,
    workers: u32,
    #[serde(flatten)]
    machine: Machine,
    #[serde(flatten)]
    rounds: Rounds,
    comparisons: Vec<Comparison>,
}

#[derive(Serialize)]
pub(crate) struct Comparison {
    file: &'static str,
    connections: u32,
    casemate: Summary,
    nginx: Summary,
    /// A second Casemate, the same as the first. How far they differ is the noise.
    control: Summary,
    nginx_tuning: Tuning,
    /// Of median rates.
    ratio: f64,
    control_ratio: f64,
}

impl Report {
    pub(crate) fn new(
        nginx_version: String,
        workers: u32,
        rounds: Rounds,
        comparisons: Vec<Comparison>,
    ) -> Self {
        Self {
            nginx_version,
            workers,
            machine: Machine::this(),
            rounds,
            comparisons,
        }
    }

    pub(crate) fn meets_target(&self) -> bool {
        self.comparisons.iter().all(|it| it.ratio >= TARGET)
    }
}

impl Comparison {
    pub(crate) fn new(
        file: &'static str,
        connections: u32,
        nginx_tuning: Tuning,
        samples: [Vec<Sample>; 3],
    ) -> Self {
        let [casemate, nginx, control] = samples.map(Summary::new);
        Self {
            ratio: casemate.against(&nginx),
            control_ratio: casemate.against(&control),
            file,
            connections,
            casemate,
            nginx,
            control,
            nginx_tuning,
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "\nStatic files against {}: keep-alive, workers = {} in each, {}.\n{}",
            self.nginx_version, self.workers, self.machine, self.rounds
        )?;
        self.comparisons.iter().try_for_each(|it| it.fmt(f))
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = [
            ("Casemate", self.casemate.cells()),
            ("nginx", self.nginx.cells()),
            ("Casemate again", self.control.cells()),
        ];
        let title = format!("{}, {} connections", self.file, self.connections);
        table(f, title, Summary::HEADINGS, &rows)?;
        writeln!(
            f,
            "  {:.2}× nginx, which had {}. Target {TARGET:.1}×: {}.",
            self.ratio,
            self.nginx_tuning,
            verdict(self.ratio >= TARGET)
        )?;
        writeln!(f, "  {:.2}× itself.", self.control_ratio)
    }
}
