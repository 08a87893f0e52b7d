//! The calls that have no safe wrapper.
#![allow(unsafe_code)]

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Signal, set_parent_process_death_signal};
use seccompiler::BpfProgram;

/// Has the program run under any further filter, and die with the thread that starts it.
pub(crate) fn confine(command: &mut Command, filter: Option<BpfProgram>) {
    let steps = move || {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        let applied = filter.as_deref().map_or(Ok(()), seccompiler::apply_filter);
        applied.map_err(|_| io::Error::last_os_error())
    };
    // SAFETY: the steps only make system calls. They allocate nothing, and take no lock.
    unsafe { command.pre_exec(steps) };
}

/// Call it only after starting the server, which would inherit this.
pub(crate) fn ignore_termination() {
    // SAFETY: no handler is installed, and this process has none to replace.
    unsafe { libc::signal(libc::SIGTERM, libc::SIG_IGN) };
}
