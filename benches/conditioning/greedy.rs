//! A light client's latency beside a range that saturates a slow service.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use casemate_benches::{Result, Spread, table, verdict};
use serde::Serialize;

use crate::Scale;
use crate::service::{CPU_TIME, PERMIT_TIME, PERMITS};
use crate::site::{Plan, Site};
use crate::{HEAVY, LIGHT};
use casemate_benches::client::{Caller, Figures};

/// The most that the greedy range may multiply the light client's median by.
const TARGET: f64 = 3.0;

/// Between the light client's requests.
const PAUSE: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Slowness {
    Cpu,
    Semaphore,
}

#[derive(Serialize)]
struct Sample {
    /// The light client, while the dispatcher looks for a limit.
    early: Figures,
    light: Figures,
    /// From its first request, so with the time that it takes to find the limit.
    greedy: Figures,
}

#[derive(Serialize)]
pub(crate) struct Comparison {
    what: String,
    quiet: Vec<Sample>,
    beside: Vec<Sample>,
    /// Beside it from the start, with `concurrency` set.
    limited: Vec<Sample>,
    /// Beside it, with `conditioning = false`.
    contrast: Vec<Sample>,
    /// Quiet again. How far the two differ is the noise.
    control: Vec<Sample>,
    /// Of median p50s.
    ratio: f64,
    early_ratio: f64,
    limited_ratio: f64,
    contrast_ratio: f64,
    control_ratio: f64,
    failures: usize,
}

pub(crate) fn compare(
    slowness: Slowness,
    plan: Plan<'_>,
    scale: &Scale,
    title: &str,
) -> Result<Comparison> {
    let (path, each) = match slowness {
        Slowness::Cpu => ("/cpu", format!("{CPU_TIME:?} of CPU")),
        Slowness::Semaphore => (
            "/semaphore",
            format!("one of {PERMITS} permits for {PERMIT_TIME:?}"),
        ),
    };
    let light = Caller {
        range: LIGHT,
        path,
        requests_per_connection: usize::MAX,
        pause: PAUSE,
    };
    let greedy = Caller {
        range: HEAVY,
        pause: Duration::ZERO,
        ..light
    };
    let site = Site::start(plan)?;
    let limited = Site::start(Plan {
        concurrency: Some(match slowness {
            Slowness::Cpu => 2,
            Slowness::Semaphore => PERMITS,
        }),
        ..plan
    })?;
    let plain = Site::start(Plan {
        conditioning: false,
        ..plan
    })?;

    let cases = [
        (&site, None),
        (&site, Some(scale.search)),
        (&limited, Some(Duration::ZERO)),
        (&plain, Some(Duration::ZERO)),
        (&site, None),
    ];
    let measure = |&(site, search): &(&Site, Option<Duration>), _| {
        let count = if search.is_some() { scale.greedy } else { 0 };
        let is_over = AtomicBool::new(false);
        std::thread::scope(|scope| {
            let greedy = scope
                .spawn(|| greedy.measure(site.address, count, || is_over.load(Ordering::Relaxed)));
            let early = light.measure_for(site.address, 1, search.unwrap_or_default());
            // The automatic limit is tried at double or half every few seconds, and that counts.
            let length = scale.length + search.unwrap_or_default() / 3;
            let mut light = light.measure_for(site.address, 1, length);
            light.failures += early.failures;
            is_over.store(true, Ordering::Relaxed);
            let greedy = greedy.join().expect("a caller does not panic");
            Ok(Sample {
                early,
                light,
                greedy,
            })
        })
    };
    let [quiet, beside, limited, contrast, control] =
        scale.rounds.interleave(title, cases, measure)?;
    let p50 = |samples: &[Sample]| Spread::of(samples, |sample| sample.light.p50_ms).median;
    Ok(Comparison {
        what: format!(
            "{} greedy connections, after their first {:?}; each request takes {each}",
            scale.greedy, scale.search
        ),
        ratio: p50(&beside) / p50(&quiet),
        early_ratio: Spread::of(&beside, |sample| sample.early.p50_ms).median / p50(&quiet),
        limited_ratio: p50(&limited) / p50(&quiet),
        contrast_ratio: p50(&contrast) / p50(&quiet),
        control_ratio: p50(&control) / p50(&quiet),
        failures: beside
            .iter()
            .chain(&limited)
            .map(|sample| sample.light.failures)
            .sum(),
        quiet,
        beside,
        limited,
        contrast,
        control,
    })
}

impl Comparison {
    pub(crate) fn meets_target(&self) -> bool {
        self.ratio <= TARGET && self.failures == 0
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cells = |samples: &[Sample]| {
            [
                Spread::of(samples, |sample| sample.light.p50_ms).text(1),
                Spread::of(samples, |sample| sample.light.p99_ms).text(1),
                Spread::of(samples, |sample| sample.greedy.rate).text(0),
                Spread::of(samples, |sample| sample.greedy.failures as f64).text(0),
            ]
        };
        let headings = ["p50, ms", "p99, ms", "greedy requests/s", "greedy failures"];
        let rows = [
            ("quiet", cells(&self.quiet)),
            ("beside them", cells(&self.beside)),
            ("with `concurrency`", cells(&self.limited)),
            ("conditioning = false", cells(&self.contrast)),
            ("quiet again", cells(&self.control)),
        ];
        write!(f, "{}", self.what)?;
        table(f, "one light client", headings, &rows)?;
        writeln!(
            f,
            "  Its median is {:.2}× its quiet value, with {} failures. Target {TARGET:.0}× and none: {}.",
            self.ratio,
            self.failures,
            verdict(self.meets_target())
        )?;
        writeln!(
            f,
            "  Before then it is {:.2}×, with `concurrency` {:.2}×, without conditioning {:.0}×, and quiet again {:.2}×.",
            self.early_ratio, self.limited_ratio, self.contrast_ratio, self.control_ratio
        )
    }
}
