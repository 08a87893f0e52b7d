//! Medians, spreads, ratios and targets.

use std::fmt;

use casemate_benches::{Kind, Spread};
use serde::Serialize;

use crate::load::{CONNECTIONS, Mode, Sample, cores};
use crate::peer::Tuning;

/// The jail may cost a tenth of the rate.
const JAIL_TARGET: f64 = 0.9;

#[derive(Serialize)]
pub(crate) struct Report {
    database: Kind,
    cores: usize,
    /// Without root, Casemate's processes share a UID, and may have no jail at all.
    as_root: bool,
    connections: u32,
    rounds: u32,
    seconds: u32,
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
    peer_tuning: Tuning,
    /// Of median rates.
    ratio: f64,
    control_ratio: f64,
    target: f64,
    jail_ratio: f64,
}

#[derive(Serialize)]
struct Summary {
    rate: Spread,
    p50_ms: Spread,
    p99_ms: Spread,
    cpu_us: Spread,
    samples: Vec<Sample>,
}

impl Report {
    pub(crate) fn new(
        database: Kind,
        rounds: u32,
        seconds: u32,
        comparisons: Vec<Comparison>,
    ) -> Self {
        Self {
            database,
            cores: cores(),
            as_root: rustix::process::geteuid().is_root(),
            connections: CONNECTIONS,
            rounds,
            seconds,
            comparisons,
        }
    }

    pub(crate) fn meets_targets(&self) -> bool {
        self.comparisons.iter().all(Comparison::meets_target)
    }
}

impl Comparison {
    pub(crate) fn new(mode: Mode, peer_tuning: Tuning, samples: [Vec<Sample>; 4]) -> Self {
        let [casemate, peer, control, unjailed] = samples.map(Summary::new);
        Self {
            ratio: casemate.rate.median / peer.rate.median,
            control_ratio: casemate.rate.median / control.rate.median,
            jail_ratio: casemate.rate.median / unjailed.rate.median,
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

    fn meets_target(&self) -> bool {
        self.ratio >= self.target && self.jail_ratio >= JAIL_TARGET
    }
}

impl Summary {
    fn new(samples: Vec<Sample>) -> Self {
        let spread = |figure: fn(&Sample) -> f64| Spread::new(samples.iter().map(figure).collect());
        Self {
            rate: spread(|sample| sample.rate),
            p50_ms: spread(|sample| sample.p50_ms),
            p99_ms: spread(|sample| sample.p99_ms),
            cpu_us: spread(|sample| sample.cpu_us),
            samples,
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            database,
            cores,
            connections,
            rounds,
            seconds,
            ..
        } = self;
        let user = if self.as_root {
            "as root"
        } else {
            "without root"
        };
        writeln!(
            f,
            "\nThe null service on {database}: {connections} connections, {cores} cores shared with wrk, {user}."
        )?;
        writeln!(
            f,
            "Median (lowest–highest) of {rounds} interleaved rounds of {seconds} s."
        )?;
        self.comparisons
            .iter()
            .try_for_each(|comparison| write!(f, "\n{comparison}"))
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut row = |name: &str, [rate, p50, p99, cpu]: [String; 4]| {
            writeln!(f, "{name:<28}{rate:<24}{p50:<21}{p99:<21}{cpu}")
        };
        let headings = ["requests/s", "p50, ms", "p99, ms", "CPU per request, µs"];
        row(&self.mode.to_string(), headings.map(String::from))?;
        for (name, of) in [
            ("  Casemate", &self.casemate),
            ("  axum + sqlx", &self.peer),
            ("  Casemate again", &self.control),
            ("  Casemate, jail waived", &self.unjailed),
        ] {
            row(
                name,
                [
                    of.rate.text(0),
                    of.p50_ms.text(1),
                    of.p99_ms.text(1),
                    of.cpu_us.text(1),
                ],
            )?;
        }
        let Self {
            ratio,
            target,
            control_ratio,
            jail_ratio,
            peer_tuning,
            ..
        } = self;
        let [verdict, jail_verdict] = [ratio >= target, *jail_ratio >= JAIL_TARGET]
            .map(|is_met| if is_met { "met" } else { "MISSED" });
        writeln!(
            f,
            "  {ratio:.2}× axum + sqlx, which had {peer_tuning}. Target {target:.1}×: {verdict}."
        )?;
        writeln!(
            f,
            "  {jail_ratio:.2}× its rate with the jail waived. Target {JAIL_TARGET:.1}×: {jail_verdict}."
        )?;
        writeln!(f, "  {control_ratio:.2}× itself.")
    }
}
