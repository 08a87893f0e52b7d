//! What is asked of the running systemd. A host without one, such as a container, is asked nothing.

use std::path::Path;
use std::process::Command;

use crate::Result;

pub(super) fn is_running() -> bool {
    Path::new("/run/systemd/system").is_dir()
}

pub(super) fn reread_units() -> Result<()> {
    let cause = match Command::new("systemctl").arg("daemon-reload").status() {
        Ok(status) if status.success() => return Ok(()),
        Ok(status) => status.to_string(),
        Err(error) => error.to_string(),
    };
    Err(format!(
        "the site is installed, but systemd has not read its units: {cause}\n\
         help: run `systemctl daemon-reload`"
    )
    .into())
}

pub(super) fn is_active(unit: &str) -> bool {
    let mut command = Command::new("systemctl");
    let status = command.args(["is-active", "--quiet", unit]).status();
    status.is_ok_and(|status| status.success())
}
