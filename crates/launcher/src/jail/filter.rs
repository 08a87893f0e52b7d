//! The seccomp filter, and the launcher's side of it.
//!
//! A call that is not allowed is announced to the launcher, which fails it and logs its name. The
//! other way to learn of one, `SIGSYS`, kills a process that has signals blocked, as libc does
//! whenever it starts a thread or a program.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error as AnyError;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use casemate_wire::control::{Member, Role};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};
use syscalls::Sysno;

use super::allowed::{self, Condition, Rule};
use super::programs::{Enclosure, check_command_syscall};
use super::sockets;
use crate::error::Step;
use crate::{Error, Grants, Launch, system};

/// After this many, a process's denied calls fail with `ENOSYS`, unseen, and cost the launcher nothing.
const MAX_ANSWERED: usize = 10_000;
/// The most different calls that are logged for one process.
const MAX_LOGGED: usize = 32;
const TO_CONNECT: &str =
    "to let it connect to a server, add a line such as `egress = [\"api.example.com:443\"]`";

/// Gives the descriptor that announces denied calls, unless a supervisor of the launcher has the
/// only one that the kernel allows. They then fail all the same, unseen.
pub(super) fn install(
    role: Role,
    grants: &Grants,
    listens: bool,
    programs: Option<Enclosure>,
    ticket: [u64; 2],
) -> Result<Option<OwnedFd>, Error> {
    let install = || -> Result<_, Box<dyn AnyError + Send + Sync>> {
        // libc then falls back to `clone`, whose flags the main filter can read.
        let mut absent = vec![("clone3", Vec::new())];
        absent.extend(sockets::absent(grants.network.as_ref(), programs.is_some()));
        absent.extend(programs.into_iter().flat_map(Enclosure::absent));
        let feigned = programs.map(Enclosure::feigned).unwrap_or_default();
        // The main filter allows these. An error outranks that, but not a later filter's error.
        let mut answered = Vec::new();
        for (mut calls, errno) in [(absent, libc::ENOSYS as u32), (feigned, 0)] {
            calls.retain(|(name, when)| !when.is_empty() || !is_granted(grants, name));
            answered.extend(calls.clone());
            if !calls.is_empty() {
                let answer = SeccompAction::Errno(errno);
                let filter = compile(numbered(calls)?, answer, SeccompAction::Allow)?;
                seccompiler::apply_filter(&filter)?;
            }
        }

        let denial = SeccompAction::Errno(libc::EPERM as u32);
        let silent = compile(
            rules(role, grants, listens, programs, ticket, answered)?,
            SeccompAction::Allow,
            denial.clone(),
        )?;
        // seccompiler has no name for this action.
        let mut announcing = silent.clone();
        let denial = (libc::BPF_RET | libc::BPF_K, u32::from(denial));
        for instruction in announcing
            .iter_mut()
            .filter(|it| (it.code.into(), it.k) == denial)
        {
            instruction.k = libc::SECCOMP_RET_USER_NOTIF;
        }
        match system::install_announcing_filter(&announcing) {
            Err(error) if error.raw_os_error() == Some(libc::EBUSY) => {
                Ok(seccompiler::apply_filter(&silent).map(|()| None)?)
            }
            listener => Ok(Some(listener?)),
        }
    };
    install()
        .map_err(io::Error::other)
        .step("install the system-call filter")
}

type Rules = BTreeMap<i64, Vec<SeccompRule>>;

fn rules(
    role: Role,
    grants: &Grants,
    listens: bool,
    programs: Option<Enclosure>,
    ticket: [u64; 2],
    answered: Vec<Rule>,
) -> Result<Rules, seccompiler::BackendError> {
    let own_pid = rustix::process::getpid().as_raw_nonzero().get();
    let usual = allowed::rules(role, own_pid, ticket)
        .into_iter()
        .chain(sockets::rules(role, grants.network.as_ref(), listens))
        .chain(programs.into_iter().flat_map(Enclosure::rules))
        .chain(answered)
        .filter(|(name, _)| !is_granted(grants, name));
    let granted = (grants.syscalls)
        .iter()
        .map(|name| (name.as_str(), allowed::conditions_when_granted(name)));
    numbered(granted.chain(usual.map(|(name, conditions)| (name as &str, conditions))))
}

fn is_granted(grants: &Grants, name: &str) -> bool {
    grants.syscalls.iter().any(|own| own == name)
}

fn numbered<'a>(
    named: impl IntoIterator<Item = (&'a str, Vec<Condition>)>,
) -> Result<Rules, seccompiler::BackendError> {
    let (mut rules, mut always) = (Rules::new(), Rules::new());
    for (name, conditions) in named {
        let Some(number) = allowed::number(name) else {
            continue;
        };
        if conditions.is_empty() {
            always.insert(number, Vec::new());
        } else {
            rules.entry(number).or_default().push(SeccompRule::new(
                conditions
                    .into_iter()
                    .map(condition)
                    .collect::<Result<_, _>>()?,
            )?);
        }
    }
    rules.extend(always);
    Ok(rules)
}

fn condition(
    Condition { place, mask, value }: Condition,
) -> Result<SeccompCondition, seccompiler::BackendError> {
    SeccompCondition::new(
        place,
        SeccompCmpArgLen::Qword,
        SeccompCmpOp::MaskedEq(mask),
        value,
    )
}

/// The program also kills a process that makes a call for another processor.
fn compile(
    rules: Rules,
    listed: SeccompAction,
    others: SeccompAction,
) -> Result<BpfProgram, seccompiler::BackendError> {
    SeccompFilter::new(rules, others, listed, std::env::consts::ARCH.try_into()?)?.try_into()
}

/// One process's denied calls. The kernel says which; nothing is read from the process.
pub(crate) struct Denials {
    listener: OwnedFd,
    answered: usize,
    logged: BTreeSet<i32>,
}

impl Denials {
    pub(super) fn new(listener: OwnedFd) -> Self {
        Self {
            listener,
            answered: 0,
            logged: BTreeSet::new(),
        }
    }

    /// Fails the call that is waiting. The first time for each call, it gives a line for the log.
    pub(crate) fn refuse(&mut self, member: &Member, launch: &Launch) -> Option<String> {
        self.answered += 1;
        let number = system::refuse_syscall(self.listener.as_fd()).ok()?;
        if self.logged.len() == MAX_LOGGED || !self.logged.insert(number) {
            return None;
        }
        let name = Sysno::new(number as usize)
            .map_or_else(|| number.to_string(), |call| call.name().to_owned());
        let grantable = match launch.grants.runs_programs {
            true => check_command_syscall(&name),
            false => allowed::check_syscall(&name, !launch.may_finish),
        };
        let grantable = match launch.grants.network {
            Some(_) => allowed::check_egress_syscall(&name).and(grantable),
            None => grantable,
        };
        let help = match grantable {
            _ if member.role != Role::Service => {
                "this is a bug in Casemate; please report it".to_owned()
            }
            _ if name == "socket" && launch.grants.network.is_some() => {
                "`egress` gives it TCP connections, and no other kind of socket".to_owned()
            }
            _ if name == "socket" && launch.grants.runs_programs => format!(
                "it has no network; have it listen on the Unix socket that `{{socket}}` and $CASEMATE_SOCKET name, and not on a port; {TO_CONNECT} under [{member}]"
            ),
            _ if name == "socket" => format!("it has no network; {TO_CONNECT} under [{member}]"),
            Ok(()) => format!("if it needs that, add \"{name}\" to `syscalls` under [{member}]"),
            Err(error) => error.cause,
        };
        Some(format!(
            "{member} was denied the system call `{name}`\nhelp: {help}"
        ))
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.answered >= MAX_ANSWERED
    }
}

impl AsFd for Denials {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use rustix::fs::{OFlags, fcntl_setfl};

    use super::*;

    #[test]
    fn threads_start_where_a_supervisor_already_hears_of_calls() {
        let attempt = || {
            rustix::thread::set_no_new_privs(true).unwrap();
            let open = compile(Rules::new(), SeccompAction::Log, SeccompAction::Allow).unwrap();
            let _supervisor = system::install_announcing_filter(&open).unwrap();
            let own = install(Role::Service, &Grants::default(), false, None, [0; 2]);
            assert!(own.unwrap().is_none());
            std::thread::spawn(|| {}).join().unwrap();
        };
        std::thread::spawn(attempt).join().unwrap();
    }

    #[test]
    fn the_logger_cannot_leave_append_mode() {
        let log = tempfile::tempfile().unwrap();
        // A filter holds for the thread that installs it.
        let can_leave = |role| {
            let attempt = || {
                drop(install(role, &Grants::default(), false, None, [0; 2]).unwrap());
                fcntl_setfl(&log, OFlags::empty()).is_ok()
            };
            std::thread::scope(|scope| scope.spawn(attempt).join().unwrap())
        };
        assert!(can_leave(Role::Service));
        assert!(!can_leave(Role::Logger));
    }
}
