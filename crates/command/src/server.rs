//! Starts the server, hears of its exit, and stops it.

use std::io::{self, ErrorKind};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

use casemate_wire::control::MARKER;
use rustix::process::{self, Pid, Signal, WaitOptions};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use tokio::sync::oneshot;

use crate::place::Place;
use crate::{Settings, system};

/// For the programs that the server starts, unless `env` has another.
const PATH: &str = "/usr/local/bin:/usr/bin:/bin";

const PERMISSIONS: &str = "the service has a user of its own, so let everyone read its files and run its program: `chmod -R a+rX` the directory, and `chmod a+x` the program";

#[derive(Debug, thiserror::Error)]
pub(crate) enum StartError {
    #[error(
        "the jail has no program {0:?}\n\
         help: install it, or correct the first word of `command`"
    )]
    Missing(PathBuf),
    #[error(
        "{0:?} is a link to {1:?}, which leads to nothing in the jail\n\
         help: add the directory in which that is installed to `paths`"
    )]
    Dangling(PathBuf, PathBuf),
    #[error(
        "the jail lacks the interpreter of {0:?}\n\
         help: see that its `#!` line is right and does not end in a carriage return, and add the directory in which the interpreter is installed to `paths`"
    )]
    NoInterpreter(PathBuf),
    #[error("cannot enter `code`, {0:?}: {1}\nhelp: {PERMISSIONS}")]
    Code(PathBuf, io::Error),
    #[error(
        "cannot run {0:?}: {1}\n\
         help: {PERMISSIONS}; if it leads to a program that is installed elsewhere, add that directory to `paths`"
    )]
    Refused(PathBuf, io::Error),
    #[error("cannot start the server: {0}")]
    Other(#[from] io::Error),
}

/// Gives the server, and its status once it has exited.
pub(crate) fn start(
    settings: &Settings,
    place: &Place,
) -> Result<(Pid, oneshot::Receiver<ExitStatus>), StartError> {
    let socket = place.socket.to_string_lossy();
    let mut words = (settings.command.iter()).map(|word| word.replace("{socket}", &socket));
    let program = find(words.next().unwrap_or_default().into())?;

    let mut command = Command::new(&program);
    command
        .args(words)
        // These two are about the adapter.
        .env_remove(MARKER)
        .env_remove("LD_LIBRARY_PATH")
        .env("PATH", PATH)
        .env("HOME", std::env::current_dir()?)
        .env("LANG", "C.UTF-8")
        // Or what Python prints would reach the log 8 KB at a time.
        .env("PYTHONUNBUFFERED", "1")
        // The loader would ask /proc for `$ORIGIN`.
        .envs((program.canonicalize()?.parent()).map(|origin| ("LD_ORIGIN_PATH", origin)))
        .envs(&settings.environment)
        .env("CASEMATE_SOCKET", &place.socket)
        .env("CASEMATE_SECRETS", &place.secrets);
    if let Some(code) = &settings.code {
        (code.join(".").read_dir()).map_err(|error| StartError::Code(code.clone(), error))?;
        command.current_dir(code);
    }
    let filter = (!settings.may_connect).then(no_connecting).transpose();
    system::confine(&mut command, filter.map_err(io::Error::other)?);
    // As the first process of a PID namespace is already.
    process::set_child_subreaper(Some(process::getpid())).map_err(io::Error::from)?;

    let server = command.spawn().map_err(|error| match error.kind() {
        ErrorKind::NotFound => StartError::NoInterpreter(program),
        _ => StartError::Refused(program, error),
    })?;
    let (server, (tell, exit)) = (Pid::from_child(&server), oneshot::channel());
    let reaper = std::thread::Builder::new().name("reaper".into());
    reaper.spawn(move || reap_until(server).map(|status| tell.send(status)))?;
    Ok((server, exit))
}

/// To the whole process group, since a shell or `npm` would not pass it on.
pub(crate) fn stop(server: Pid) {
    system::ignore_termination();
    // It cannot fail: this process is in the group.
    let _ = process::kill_current_process_group(Signal::TERM);
    // Some make a group of their own.
    if let Ok(group) = process::getpgid(Some(server))
        && group != process::getpgrp()
    {
        let _ = process::kill_process_group(group, Signal::TERM);
    }
}

fn find(program: PathBuf) -> Result<PathBuf, StartError> {
    match (program.metadata(), program.read_link()) {
        (Ok(_), _) => Ok(program),
        (Err(error), _) if error.kind() != ErrorKind::NotFound => {
            Err(StartError::Refused(program, error))
        }
        (Err(_), Ok(leads_to)) => Err(StartError::Dangling(program, leads_to)),
        (Err(_), Err(_)) => Err(StartError::Missing(program)),
    }
}

/// A read-only mount does not keep a socket under it from being connected to, and nor does Landlock
/// before its ninth version. The jail has to allow the call, for the adapter.
fn no_connecting() -> Result<BpfProgram, seccompiler::BackendError> {
    SeccompFilter::new(
        [(libc::SYS_connect, Vec::new())].into(),
        SeccompAction::Allow,
        SeccompAction::Errno(libc::EPERM as u32),
        std::env::consts::ARCH.try_into()?,
    )?
    .try_into()
}

/// Orphans come to this process too.
fn reap_until(server: Pid) -> Option<ExitStatus> {
    loop {
        let (pid, status) =
            rustix::io::retry_on_intr(|| process::wait(WaitOptions::empty())).ok()??;
        if pid == server {
            return Some(ExitStatus::from_raw(status.as_raw()));
        }
    }
}
