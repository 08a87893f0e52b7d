//! From `clone` to `exec`.
//!
//! - `root`: the file system that a child sees.
//! - `privileges`: who it is, and what it may do.

mod privileges;
mod root;

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::BorrowedFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;

use casemate_wire::control::{DESCRIPTOR, MARKER, Member};
use nix::sys::signal::SigSet;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::Mode;
use rustix::process::{
    Pid, Signal, WaitOptions, set_parent_process_death_signal, setsid, umask, waitpid,
};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use rustix::thread::UnshareFlags;

use crate::error::Step;
use crate::program::{LIBRARIES, Program};
use crate::users::User;
use crate::{Error, system};

/// The only values that a child gets from the launcher's environment.
const INHERITED: [&str; 2] = ["TZ", "RUST_BACKTRACE"];

/// How much of a jail this host lets the launcher build.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Walls {
    /// As root.
    Full,
    /// Without root, in a user namespace: all but a UID for each process.
    SharedUser,
    /// Without root or user namespaces.
    None,
}

pub(crate) struct Jail {
    pub member: Member,
    pub walls: Walls,
    /// Present with [`Walls::Full`].
    pub user: Option<User>,
    pub program: Rc<Program>,
    pub arguments: Vec<String>,
    /// The member's part of the state directory, if it keeps anything.
    pub home: Option<PathBuf>,
    /// An empty directory to build the root on.
    pub site: PathBuf,
}

/// All that a child starts with.
pub(crate) struct Descriptors<'a> {
    pub control: BorrowedFd<'a>,
    pub output: BorrowedFd<'a>,
}

impl Jail {
    /// Returns once the program is running in its jail.
    pub(crate) fn start(&self, descriptors: &Descriptors<'_>) -> Result<Pid, Error> {
        let started = fork(self.walls, |launcher| {
            self.enter(descriptors, launcher).map(drop)
        });
        started.map_err(|error| Error::new(format_args!("cannot start {}: {error}", self.member)))
    }

    fn enter(
        &self,
        descriptors: &Descriptors<'_>,
        launcher: &PipeWriter,
    ) -> Result<Infallible, Error> {
        SigSet::empty().thread_set_mask().step("unblock signals")?;
        // Ctrl-C then reaches the launcher alone, which stops its children in order.
        setsid().step("leave the terminal")?;
        keep_only(descriptors)?;
        if self.walls != Walls::None {
            root::enter(self)?;
            // Needs CAP_SETPCAP, which the change of user takes away.
            privileges::drop_bounding_set()?;
        }
        if let Some(user) = self.user {
            privileges::become_user(user)?;
        }
        privileges::drop_capabilities()?;
        // A change of user clears this, so it comes after.
        die_with(launcher)?;
        umask(Mode::from_raw_mode(0o077));
        Err(self.command().exec()).step("run the program")
    }

    fn command(&self) -> Command {
        let has_root = self.walls != Walls::None;
        let mut command = match has_root {
            true => Command::new(Path::new(root::PROGRAMS).join(&self.program.name)),
            false => Command::new(&self.program.copy),
        };
        command
            .arg0(&self.program.name)
            .args(&self.arguments)
            .current_dir("/");
        command.env_clear().env(MARKER, self.member.to_string());
        command.envs(
            INHERITED
                .iter()
                .filter_map(|name| Some((name, std::env::var_os(name)?))),
        );

        let host_libraries = self
            .program
            .libraries
            .values()
            .filter_map(|library| library.parent());
        let libraries = match has_root {
            true => LIBRARIES.into(),
            false => std::env::join_paths(host_libraries).unwrap_or_default(),
        };
        command.env("LD_LIBRARY_PATH", libraries);
        if let Some(home) = &self.home {
            let home = if has_root {
                Path::new(root::HOME)
            } else {
                home
            };
            command
                .current_dir(home.join("files"))
                .env("TMPDIR", home.join("tmp"));
        }
        command
    }
}

impl Walls {
    /// Finds out by trying. As root, nothing less than all of it will do.
    pub(crate) fn probe(site: &Path) -> Result<Self, Error> {
        let best = if crate::is_root() {
            Self::Full
        } else {
            Self::SharedUser
        };
        match fork(best, |_| root::mount_empty(site)) {
            Ok(pid) => waitpid(Some(pid), WaitOptions::empty())
                .map(|_| best)
                .step("wait for a child"),
            Err(_) if best == Self::SharedUser => Ok(Self::None),
            Err(error) => Err(Error::new(format_args!(
                "this host does not let root build a jail: {error}"
            ))
            .help(
                "in a container, add the capability SYS_ADMIN, or run as a user other than root",
            )),
        }
    }

    /// What to tell the operator.
    pub(crate) fn shortfall(self) -> Option<&'static str> {
        match self {
            Self::Full => None,
            Self::SharedUser => Some(
                "not running as root, so this protection is off: a UID and GID for each process. \
                 Each still has a root directory of its own.",
            ),
            Self::None => Some(
                "not running as root, and this host has no user namespaces, so these protections are off: \
                 a UID and GID for each process, a root directory (chroot) for each, and namespaces. \
                 Every service can reach all that you can.",
            ),
        }
    }

    fn namespaces(self) -> UnshareFlags {
        // When the first process of a PID namespace dies, the kernel kills all that it started.
        let own = UnshareFlags::NEWNS
            | UnshareFlags::NEWPID
            | UnshareFlags::NEWNET
            | UnshareFlags::NEWIPC;
        match self {
            Self::Full => own,
            Self::SharedUser => own | UnshareFlags::NEWUSER,
            Self::None => UnshareFlags::empty(),
        }
    }
}

/// Runs `steps` in a child, and waits until they fail, finish or `exec`. The pipe that carries a
/// failure back closes at `exec`, so only the launcher's own code can write to it.
fn fork(walls: Walls, steps: impl FnOnce(&PipeWriter) -> Result<(), Error>) -> Result<Pid, Error> {
    let (reader, mut writer) = io::pipe().step("make a pipe")?;
    let mut reader = Some(reader);
    let own_ids = privileges::own_ids();
    let child = || {
        reader = None;
        let mapped = if walls == Walls::SharedUser {
            privileges::map_ids(own_ids)
        } else {
            Ok(())
        };
        let Err(error) = mapped.and_then(|()| steps(&writer)) else {
            return 0;
        };
        let _ = writer.write_all(error.cause.as_bytes());
        1
    };
    let pid = system::fork_into(walls.namespaces(), child)
        .step("make a process with its own namespaces")?;
    drop(writer);

    let mut failure = String::new();
    let mut reader = reader.expect("only the child drops it");
    reader
        .read_to_string(&mut failure)
        .step("hear from a child")?;
    if failure.is_empty() {
        return Ok(pid);
    }
    waitpid(Some(pid), WaitOptions::empty()).step("wait for a child")?;
    Err(Error::new(failure))
}

fn keep_only(descriptors: &Descriptors<'_>) -> Result<(), Error> {
    File::open("/dev/null")
        .and_then(|null| Ok(dup2_stdin(null)?))
        .step("open /dev/null")?;
    dup2_stdout(descriptors.output)
        .and(dup2_stderr(descriptors.output))
        .step("redirect output")?;
    system::pass_only(descriptors.control, DESCRIPTOR).step("close the launcher's descriptors")
}

fn die_with(launcher: &PipeWriter) -> Result<(), Error> {
    set_parent_process_death_signal(Some(Signal::KILL)).step("ask to die with the launcher")?;
    // If it died before that, no signal will come, but its end of the pipe has closed.
    let mut pipe = [PollFd::new(launcher, PollFlags::empty())];
    match poll(&mut pipe, Some(&Timespec::default())) {
        Ok(0) => Ok(()),
        _ => Err(Error::new("the launcher has gone")),
    }
}
