//! CPU caps and weights.

use casemate_benches::Result;

use crate::{Finding, Setup};

pub(crate) fn run(_setup: &Setup) -> Result<Finding> {
    Err("this experiment is not written yet".into())
}
