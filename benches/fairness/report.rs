//! Ratios and the target.

use std::fmt;

use casemate_benches::{Kind, Spread, table, verdict};
use serde::Serialize;

use crate::Rounds;
use crate::service::FLOOD;

/// The most that the flood may multiply the quick service's p99 by.
const TARGET: f64 = 3.0;

#[derive(Clone, Copy, Serialize)]
pub(crate) struct Sample {
    #[serde(flatten)]
    pub quick: casemate_benches::Sample,
    /// The flood's answered calls a second.
    pub slow_rate: f64,
}

#[derive(Serialize)]
pub(crate) struct Report {
    pub database: Kind,
    #[serde(flatten)]
    pub rounds: Rounds,
    pub comparisons: Vec<Comparison>,
}

#[derive(Serialize)]
pub(crate) struct Comparison {
    connections: u32,
    quiet: Vec<Sample>,
    flooded: Vec<Sample>,
    /// Quiet again. How far the two differ is the noise.
    control: Vec<Sample>,
    /// Of median p99s.
    ratio: f64,
    control_ratio: f64,
}

impl Comparison {
    pub(crate) fn new(connections: u32, [quiet, flooded, control]: [Vec<Sample>; 3]) -> Self {
        let p99 = |samples: &[Sample]| Spread::of(samples, |sample| sample.quick.p99_ms).median;
        Self {
            connections,
            ratio: p99(&flooded) / p99(&quiet),
            control_ratio: p99(&control) / p99(&quiet),
            quiet,
            flooded,
            control,
        }
    }
}

impl Report {
    pub(crate) fn meets_target(&self) -> bool {
        self.comparisons.iter().all(|it| it.ratio <= TARGET)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "\nOne service's look-ups on {}, while another keeps {FLOOD} slow queries waiting.\n{}",
            self.database, self.rounds
        )?;
        self.comparisons.iter().try_for_each(|it| it.fmt(f))
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cells = |samples: &[Sample]| {
            [
                Spread::of(samples, |sample| sample.quick.rate).text(0),
                Spread::of(samples, |sample| sample.quick.p50_ms).text(2),
                Spread::of(samples, |sample| sample.quick.p99_ms).text(2),
                Spread::of(samples, |sample| sample.slow_rate).text(1),
            ]
        };
        let headings = ["requests/s", "p50, ms", "p99, ms", "slow queries/s"];
        let rows = [
            ("quiet", cells(&self.quiet)),
            ("flooded", cells(&self.flooded)),
            ("quiet again", cells(&self.control)),
        ];
        table(
            f,
            format!("connections: {}", self.connections),
            headings,
            &rows,
        )?;
        writeln!(
            f,
            "  p99 is {:.2}× its quiet value. Target {TARGET:.0}×: {}.",
            self.ratio,
            verdict(self.ratio <= TARGET)
        )?;
        writeln!(f, "  Quiet again, it is {:.2}×.", self.control_ratio)
    }
}
