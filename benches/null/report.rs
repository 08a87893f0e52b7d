//! Ratios and targets.

use std::fmt;

use casemate_benches::{Kind, Machine, Sample, Summary, table, verdict};
use serde::Serialize;

use crate::Rounds;
use crate::load::{CONNECTIONS, Mode};
use crate::rival::Tuning;

/// The jail may cost a tenth of the rate.
const JAIL_TARGET: f64 = 0.9;
/// The default filters may cost a twentieth.
const FILTERS_TARGET: f64 = 0.95;

#[derive(Serialize)]
pub(crate) struct Report {
    database: Kind,
    #[serde(flatten)]
    machine: Machine,
    connections: u32,
    #[serde(flatten)]
    rounds: Rounds,
    comparisons: Vec<Comparison>,
}

#[derive(Serialize)]
pub(crate) struct Comparison {
    mode: Mode,
    casemate: Summary,
    peer: Summary,
    /// A second Casemate, the same as the first. How far they differ is the noise.
    control: Summary,
    /// Casemate with every layer of the jail waived.
    unjailed: Summary,
    /// Casemate with `conditioning = false`.
    unfiltered: Summary,
    peer_tuning: Tuning,
    /// Of median rates.
    ratio: f64,
    control_ratio: f64,
    target: f64,
    jail_ratio: f64,
    filters_ratio: f64,
}

impl Report {
    pub(crate) fn new(database: Kind, rounds: Rounds, comparisons: Vec<Comparison>) -> Self {
        Self {
            database,
            machine: Machine::this(),
            connections: CONNECTIONS,
            rounds,
            comparisons,
        }
    }

    pub(crate) fn meets_targets(&self) -> bool {
        (self.comparisons.iter()).all(|it| {
            it.ratio >= it.target
                && it.jail_ratio >= JAIL_TARGET
                && it.filters_ratio >= FILTERS_TARGET
        })
    }
}

impl Comparison {
    pub(crate) fn new(mode: Mode, peer_tuning: Tuning, samples: [Vec<Sample>; 5]) -> Self {
        let [casemate, peer, control, unjailed, unfiltered] = samples.map(Summary::new);
        Self {
            ratio: casemate.against(&peer),
            control_ratio: casemate.against(&control),
            jail_ratio: casemate.against(&unjailed),
            filters_ratio: casemate.against(&unfiltered),
            unfiltered,
            target: match mode {
                Mode::KeepAlive => 1.5,
                Mode::OnePerConnection => 1.0,
            },
            mode,
            casemate,
            peer,
            control,
            unjailed,
            peer_tuning,
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "\nThe null service on {}: {CONNECTIONS} connections, {}.\n{}",
            self.database, self.machine, self.rounds
        )?;
        self.comparisons.iter().try_for_each(|it| it.fmt(f))
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let peer = match self.peer_tuning.nginx_workers {
            Some(_) => "nginx + axum + sqlx",
            None => "axum + sqlx",
        };
        let rows = [
            ("Casemate", self.casemate.cells()),
            (peer, self.peer.cells()),
            ("Casemate again", self.control.cells()),
            ("Casemate, jail waived", self.unjailed.cells()),
            ("Casemate, no filters", self.unfiltered.cells()),
        ];
        table(f, self.mode, Summary::HEADINGS, &rows)?;
        let (ratio, target, jail_ratio) = (self.ratio, self.target, self.jail_ratio);
        writeln!(
            f,
            "  {ratio:.2}× {peer}, which had {}. Target {target:.1}×: {}.",
            self.peer_tuning,
            verdict(ratio >= target)
        )?;
        writeln!(
            f,
            "  {jail_ratio:.2}× its rate with the jail waived. Target {JAIL_TARGET:.1}×: {}.",
            verdict(jail_ratio >= JAIL_TARGET)
        )?;
        writeln!(
            f,
            "  {:.2}× its rate without the default filters. Target {FILTERS_TARGET:.2}×: {}.",
            self.filters_ratio,
            verdict(self.filters_ratio >= FILTERS_TARGET)
        )?;
        writeln!(f, "  {:.2}× itself.", self.control_ratio)
    }
}
