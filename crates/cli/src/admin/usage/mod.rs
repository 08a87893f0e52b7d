//! `casemate usage`.
//!
//! - `period`: from the monitor's sums to what was spent between two moments.
//! - `report`: what is shown of that. `text`: the same, as tables.

mod period;
mod report;
#[cfg(test)]
mod tests;
mod text;

use std::path::Path;
use std::time::Duration;

use super::socket::AdminSocket;
use super::terminal;
use crate::Result;
use crate::arguments::UsageArguments;
use period::Period;
use report::Report;

pub(super) fn show(state_directory: &Path, arguments: &UsageArguments) -> Result<()> {
    let accounts = || AdminSocket::connect(state_directory)?.accounts();
    let first = accounts()?;
    let period = match arguments.interval {
        None => Period::until(first),
        Some(seconds) => {
            std::thread::sleep(Duration::from_secs(seconds));
            Period::between(first, accounts()?).ok_or(
                "the site or its monitor started again meanwhile, and the accounts with it\n\
                 help: run this again",
            )?
        }
    };
    let report = Report::of(&period, &arguments.by);
    terminal::print(&match arguments.format.json {
        true => terminal::json(&report)?,
        false => text::of(&report, &arguments.by),
    })
}
