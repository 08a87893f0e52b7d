//! A high-priority client's latency under a load of low-priority ones.

use casemate_benches::Result;

use crate::{Finding, Setup};

pub(crate) fn run(_setup: &Setup) -> Result<Finding> {
    Err("this experiment is not written yet".into())
}
