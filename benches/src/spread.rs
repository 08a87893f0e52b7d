//! The middle and the ends of some measurements.

use serde::Serialize;

#[derive(Serialize)]
pub struct Spread {
    pub median: f64,
    pub lowest: f64,
    pub highest: f64,
}

impl Spread {
    pub fn new(mut values: Vec<f64>) -> Self {
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        Self {
            median: values[last / 2].midpoint(values[last.div_ceil(2)]),
            lowest: values[0],
            highest: values[last],
        }
    }

    pub fn of<T>(samples: &[T], figure: impl Fn(&T) -> f64) -> Self {
        Self::new(samples.iter().map(figure).collect())
    }

    pub fn text(&self, decimals: usize) -> String {
        let Self {
            median,
            lowest,
            highest,
        } = self;
        format!("{median:.decimals$} ({lowest:.decimals$}–{highest:.decimals$})")
    }
}
