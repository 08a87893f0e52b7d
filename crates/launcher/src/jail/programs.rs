//! What a jail needs to run an existing server: the host's programs, and further system calls.
//! Such a jail is never lent a socket, so the only ones that it has are of its own making.

use std::path::{Path, PathBuf};

use libc::{AF_NETLINK, AF_UNIX, SOCK_SEQPACKET, SOCK_STREAM, SOL_SOCKET};

use super::Jail;
use super::allowed::{self, NEW_NAMESPACES, Rule, bits, is};
use crate::{Error, Layer};

/// Not all of /usr: sites and their data are kept in such as /usr/src and /usr/local/etc.
const PREFIXES: [&str; 3] = ["/", "/usr", "/usr/local"];
const PARTS: [&str; 7] = ["bin", "lib", "lib32", "lib64", "libexec", "sbin", "share"];
const SETTINGS: [&str; 5] = [
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/mime.types",
    "/etc/os-release",
    "/etc/ssl/openssl.cnf",
];

const ALLOWED: &[&str] = &[
    // Processes. `clone` is below.
    "close_range execve fork vfork wait4 waitid",
    // Who it is. With no capability, it can only become what it is.
    "capget getgroups getpgid getpgrp getresgid getresuid getsid setgid setresgid setresuid setuid",
    "getpriority sched_getparam sched_getscheduler sched_get_priority_max sched_get_priority_min setrlimit",
    // Its own signals and timers.
    "alarm getitimer pause rt_sigpending setitimer signalfd4 timer_create timer_delete timer_settime",
    // Its sockets. The adapter takes `connect` from the server, by a filter of its own.
    "accept accept4 bind connect listen",
    "creat epoll_create fchown memfd_create mincore",
];

/// Runtimes try these, and do without.
const ABSENT: &[&str] = &[
    "io_uring_setup pidfd_open pidfd_send_signal pkey_alloc get_mempolicy",
    "fgetxattr flistxattr getxattr lgetxattr listxattr llistxattr",
];

/// Servers do these to their socket. Landlock does not see them, so they need a read-only root.
const BY_NAME: &str = "chmod chown fchmodat fchmodat2 fchownat lchown";

/// What stands between a jail's processes and the host's.
#[derive(Clone, Copy)]
pub(super) struct Enclosure {
    has_root: bool,
    has_pids: bool,
    /// By a PID namespace, a UID of its own, or Landlock.
    keeps_signals_in: bool,
}

impl Enclosure {
    pub(super) fn of(jail: &Jail) -> Self {
        let walls = &jail.walls;
        Self {
            has_root: walls.has(Layer::Mount),
            has_pids: walls.has(Layer::Pid),
            keeps_signals_in: walls.has(Layer::Pid)
                || jail.user.is_some()
                || walls.landlock() >= Some(6),
        }
    }

    pub(super) fn rules(self) -> Vec<Rule> {
        let mut rules = any(ALLOWED);
        rules.push(("clone", vec![bits(0, NEW_NAMESPACES, 0)]));
        // Not datagrams, which reach a socket without connecting to it.
        rules.push(("socket", vec![is(0, AF_UNIX), bits(1, 0xf, SOCK_STREAM)]));
        let packets = vec![is(0, AF_UNIX), bits(1, 0xf, SOCK_SEQPACKET)];
        rules.push(("socketpair", packets));
        // A further filter, but none whose refusals it could answer.
        let stack = vec![is(0, libc::SECCOMP_SET_MODE_FILTER as i32), is(1, 0)];
        rules.push(("seccomp", stack));
        let follow = vec![is(0, libc::PR_SET_PDEATHSIG), is(1, libc::SIGKILL)];
        rules.push(("prctl", follow));
        let controls = [
            libc::PR_CAPBSET_READ,
            libc::PR_SET_CHILD_SUBREAPER,
            libc::PR_SET_NO_NEW_PRIVS,
        ];
        rules.extend(controls.map(|control| ("prctl", vec![is(0, control)])));
        let requests = [libc::FIONCLEX, libc::TIOCGPGRP];
        rules.extend(requests.map(|request| ("ioctl", vec![is(1, request as i32)])));
        let options = [
            libc::SO_BROADCAST,
            libc::SO_LINGER,
            libc::SO_RCVBUF,
            libc::SO_RCVTIMEO,
            libc::SO_REUSEADDR,
            libc::SO_REUSEPORT,
            libc::SO_SNDBUF,
            libc::SO_SNDTIMEO,
        ];
        rules.extend(options.map(|name| ("setsockopt", vec![is(1, SOL_SOCKET), is(2, name)])));
        rules.push(("setsockopt", vec![is(1, libc::IPPROTO_TCP)]));
        // To its own process group.
        rules.push(("kill", vec![is(0, 0)]));
        for (is_safe, names) in [
            (self.keeps_signals_in, "kill tgkill tkill"),
            // Without a PID namespace, its group is how the launcher finds what it started.
            (self.has_pids, "setpgid setsid"),
            (self.has_root, BY_NAME),
            (self.has_root, "truncate utimensat"),
        ] {
            rules.extend(any(&[names]).into_iter().filter(|_| is_safe));
        }
        rules
    }

    pub(super) fn absent(self) -> Vec<Rule> {
        let mut rules = any(ABSENT);
        rules.push(("socket", vec![is(0, AF_NETLINK)]));
        rules
    }

    /// Those that succeed and do nothing, since servers would not start if they failed.
    pub(super) fn feigned(self) -> Vec<Rule> {
        any(if self.has_root { &[] } else { &[BY_NAME] })
    }
}

fn any(lines: &[&'static str]) -> Vec<Rule> {
    let names = lines.iter().flat_map(|line| line.split(' '));
    names.map(|name| (name, Vec::new())).collect()
}

/// Those that this host has. Some are links to others.
pub(super) fn system_paths() -> Vec<PathBuf> {
    let parts = PREFIXES.map(|prefix| PARTS.map(|part| Path::new(prefix).join(part)));
    let all = parts.into_iter().flatten().chain(SETTINGS.map(Into::into));
    all.filter(|path| path.exists()).collect()
}

/// Whether the `syscalls` of a service with a `command` may have this name.
pub fn check_command_syscall(name: &str) -> Result<(), Error> {
    // With `connect`, a server could reach a socket of the host's.
    if name == "connect" || allowed::makes_sockets(name) {
        let cause =
            format!("`{name}` cannot be allowed for a command, which could then have a network");
        return Err(Error::new(cause).help("remove it from `syscalls`"));
    }
    // It holds no client's socket.
    allowed::check_syscall(name, false)
}

#[cfg(test)]
mod tests {
    use std::io;
    use std::net::TcpListener;
    use std::os::unix::net::{UnixDatagram, UnixListener};

    use casemate_wire::control::Role;
    use rustix::process::{getpid, test_kill_current_process_group, test_kill_process};

    use super::super::filter;
    use super::*;
    use crate::Grants;

    fn enclosure(is_whole: bool) -> Enclosure {
        Enclosure {
            has_root: is_whole,
            has_pids: is_whole,
            keeps_signals_in: is_whole,
        }
    }

    /// A filter holds for the thread that installs it.
    fn works<T>(is_whole: bool, action: impl FnOnce() -> io::Result<T> + Send) -> bool {
        let attempt = || {
            let (grants, enclosure) = (Grants::default(), Some(enclosure(is_whole)));
            drop(filter::install(Role::Service, &grants, false, enclosure, [0; 2]).unwrap());
            action().is_ok()
        };
        std::thread::scope(|scope| scope.spawn(attempt).join().unwrap())
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn every_listed_name_is_a_system_call() {
        let whole = enclosure(true);
        for (name, _) in [whole.rules(), whole.absent()].concat() {
            assert!(allowed::number(name).is_some(), "{name}");
        }
    }

    #[test]
    fn its_only_sockets_are_unix_streams() {
        let top = tempfile::tempdir().unwrap();
        assert!(works(true, || UnixListener::bind(top.path().join("a"))));
        assert!(!works(true, UnixDatagram::unbound));
        assert!(!works(true, UnixDatagram::pair));
        assert!(!works(true, || TcpListener::bind("127.0.0.1:0")));
    }

    #[test]
    fn what_no_other_layer_would_keep_in_is_not_done() {
        use std::os::unix::fs::PermissionsExt;

        let signal = || Ok(test_kill_process(getpid())?);
        assert_eq!([works(true, signal), works(false, signal)], [true, false]);
        assert!(works(false, || Ok(test_kill_current_process_group()?)));

        let file = tempfile::NamedTempFile::new().unwrap();
        let change = || std::fs::set_permissions(&file, PermissionsExt::from_mode(0o644));
        let mode = || file.path().metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!((works(false, change), mode()), (true, 0o600));
        assert_eq!((works(true, change), mode()), (true, 0o644));
    }
}
