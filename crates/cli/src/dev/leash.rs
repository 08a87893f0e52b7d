//! Runs cargo so that neither it nor a compiler outlives `dev`, however that ends.
//!
//! Cargo gets a process group of its own. In it is a shell, which waits for a pipe from `dev` to
//! close and then kills the group. The shell is not named `casemate`, so `killall` spares it.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, PipeWriter};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use nix::sys::signal::SigSet;

use crate::Result;
use crate::cargo::sudo::Invoker;

/// The status when cargo could not be run at all, as a shell has it.
pub(super) const NO_CARGO: u8 = 127;

#[derive(Clone, Default)]
pub(super) struct Leash(Arc<Mutex<Hold>>);

#[derive(Default)]
struct Hold {
    pipe: Option<PipeWriter>,
    is_cut: bool,
}

/// Cargo, for [`Leash::run`]. Its arguments are to follow.
pub(super) fn cargo() -> Command {
    let mut command = super::own_program();
    command.args(["dev", "cargo", "--"]);
    command
}

impl Leash {
    /// Gives `read` each line of its standard output.
    pub(super) fn run(
        &self,
        mut cargo: Command,
        mut read: impl FnMut(&[u8]),
    ) -> io::Result<ExitStatus> {
        let (reader, writer) = io::pipe()?;
        match &mut *self.hold() {
            Hold { is_cut: true, .. } => return Err(io::ErrorKind::Interrupted.into()),
            Hold { pipe, .. } => *pipe = Some(writer),
        }
        let mut child = cargo.stdin(reader).stdout(Stdio::piped()).spawn()?;
        let output = BufReader::new(child.stdout.take().expect("it is piped"));
        (output.split(b'\n').map_while(io::Result::ok)).for_each(|line| read(&line));
        let status = child.wait();
        self.hold().pipe = None;
        status
    }

    /// Ends the cargo that is running, and lets no other start.
    pub(super) fn cut(&self) {
        *self.hold() = Hold {
            pipe: None,
            is_cut: true,
        };
    }

    fn hold(&self) -> MutexGuard<'_, Hold> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The child's side. Its standard input is the pipe, and it returns only an error.
pub(super) fn become_cargo(arguments: &[OsString]) -> Result<ExitCode> {
    // With no terminal to ask on, a prompt fails. In a mere group it would hang.
    rustix::process::setsid()?;
    let invoker = Invoker::assume()?;

    Command::new("/bin/sh")
        .args(["-c", "read _; kill -9 0"])
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .map_err(|error| format!("cannot run /bin/sh: {error}"))?;
    SigSet::empty().thread_set_mask()?;
    let error = invoker.cargo().args(arguments).stdin(Stdio::null()).exec();
    let help = "put it on the PATH, or build first and use `casemate run`";
    Err(format!("cannot run cargo: {error}\nhelp: {help}").into())
}
