//! Runs an existing HTTP server as a service.

mod settings;

use std::process::ExitCode;

pub use settings::Settings;

/// Runs the adapter, in a process that the launcher started.
pub fn main() -> ExitCode {
    todo!()
}
