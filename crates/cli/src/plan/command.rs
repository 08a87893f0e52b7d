//! A service that is an existing HTTP server.

use std::os::unix::fs::MetadataExt;

use casemate_command::Settings;
use casemate_config::{Command, Service};

use crate::Result;

/// With no secrets yet.
pub(super) fn settings(service: &Service, command: &Command) -> Settings {
    let program = command.program.to_string_lossy().into_owned();
    Settings {
        command: [&[program], &command.arguments[..]].concat(),
        code: service.code.as_ref().map(|own| own.value.clone()),
        environment: service.env.clone(),
        secrets: Default::default(),
        limits: service.limits,
        start_timeout: service.start_timeout,
        drain_timeout: service.drain_timeout,
    }
}

pub(super) fn check_program(service: &Service, command: &Command) -> Result<()> {
    let shown = command.program.display();
    let (cause, help) = match command.program.metadata() {
        Ok(status) if status.is_file() && status.mode() & 0o111 != 0 => return Ok(()),
        Ok(status) if status.is_file() => (
            format!("{shown} is not executable"),
            "run `chmod +x` on it, or put its interpreter before it",
        ),
        Ok(_) => (
            format!("{shown} is not a file"),
            "begin `command` with the program; its directory is `code`",
        ),
        Err(error) => (
            format!("cannot find the program {shown}: {error}"),
            match shown.to_string().contains(' ') {
                true => "give the program, and each argument, an item of its own",
                false => "install it, or give the path that `command -v` prints for it",
            },
        ),
    };
    Err(service.program.location.error(cause, help).into())
}
