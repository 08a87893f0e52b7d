//! Medians, ratios and the target.

use std::fmt;

use casemate_benches::{Kind, Spread};
use serde::Serialize;

use crate::service::FLOOD;

/// The most that the flood may multiply the quick service's p99 by.
const TARGET: f64 = 3.0;

#[derive(Clone, Copy, Serialize)]
pub(crate) struct Sample {
    /// The quick service's requests a second.
    pub rate: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
    /// The flood's answered calls a second.
    pub slow_rate: f64,
}

#[derive(Serialize)]
pub(crate) struct Report {
    database: Kind,
    rounds: u32,
    seconds: u32,
    comparisons: Vec<Comparison>,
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

fn spread(samples: &[Sample], figure: fn(&Sample) -> f64) -> Spread {
    Spread::new(samples.iter().map(figure).collect())
}

impl Comparison {
    pub(crate) fn new(connections: u32, [quiet, flooded, control]: [Vec<Sample>; 3]) -> Self {
        let p99 = |samples| spread(samples, |sample| sample.p99_ms).median;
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
    pub(crate) fn new(
        database: Kind,
        rounds: u32,
        seconds: u32,
        comparisons: Vec<Comparison>,
    ) -> Self {
        Self {
            database,
            rounds,
            seconds,
            comparisons,
        }
    }

    pub(crate) fn meets_target(&self) -> bool {
        self.comparisons
            .iter()
            .all(|comparison| comparison.ratio <= TARGET)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            database,
            rounds,
            seconds,
            ..
        } = self;
        writeln!(
            f,
            "\nOne service's look-ups on {database}, while another keeps {FLOOD} slow queries waiting."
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
        let mut row = |name: &str, [rate, p50, p99, slow]: [String; 4]| {
            writeln!(f, "{name:<18}{rate:<24}{p50:<21}{p99:<24}{slow}")
        };
        let headings = ["requests/s", "p50, ms", "p99, ms", "slow queries/s"];
        row(
            &format!("connections: {}", self.connections),
            headings.map(String::from),
        )?;
        for (name, samples) in [
            ("  quiet", &self.quiet),
            ("  flooded", &self.flooded),
            ("  quiet again", &self.control),
        ] {
            row(
                name,
                [
                    spread(samples, |sample| sample.rate).text(0),
                    spread(samples, |sample| sample.p50_ms).text(2),
                    spread(samples, |sample| sample.p99_ms).text(2),
                    spread(samples, |sample| sample.slow_rate).text(1),
                ],
            )?;
        }
        let Self {
            ratio,
            control_ratio,
            ..
        } = self;
        let verdict = if *ratio <= TARGET { "met" } else { "MISSED" };
        writeln!(
            f,
            "  p99 is {ratio:.2}× its quiet value. Target {TARGET:.0}×: {verdict}."
        )?;
        writeln!(f, "  Quiet again, it is {control_ratio:.2}×.")
    }
}
