//! The system calls that have no safe wrapper. All of the launcher's `unsafe` is here.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_long, c_uint};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use std::panic::{AssertUnwindSafe, catch_unwind};

use rustix::mount::MountAttrFlags;
use rustix::process::Pid;
use rustix::thread::UnshareFlags;

/// Runs `child` in a copy of this process, in new `namespaces`, and exits with its result.
pub(crate) fn fork_into(namespaces: UnshareFlags, child: impl FnOnce() -> u8) -> io::Result<Pid> {
    if std::fs::read_dir("/proc/self/task")?.count() != 1 {
        return Err(io::Error::other("the launcher has more than one thread"));
    }
    let flags = c_long::from(namespaces.bits() as c_int | libc::SIGCHLD);
    let none: c_long = 0;
    // SAFETY: with no new stack and nothing shared, this is `fork`. There is no other thread, so no
    // lock is held in the copy, and it may do anything.
    let pid = check(unsafe { libc::syscall(libc::SYS_clone, flags, none, none, none, none) })?;
    Pid::from_raw(pid as i32).ok_or(()).or_else(|()| {
        let status = catch_unwind(AssertUnwindSafe(child)).unwrap_or(1);
        // SAFETY: `_exit` runs none of the parent's destructors or exit handlers.
        unsafe { libc::_exit(status.into()) }
    })
}

/// Leaves `descriptor` open across `exec` as `number`, and nothing above that. For a child only:
/// whatever owned `number` must never be used or dropped again.
pub(crate) fn pass_only(descriptor: BorrowedFd<'_>, number: RawFd) -> io::Result<()> {
    let above = rustix::io::fcntl_dupfd_cloexec(descriptor, number + 1)?;
    // SAFETY: the caller gives up `number`.
    check(unsafe { libc::dup3(above.as_raw_fd(), number, 0) })?;
    // SAFETY: with this flag nothing is closed until `exec`.
    check(unsafe {
        libc::syscall(
            libc::SYS_close_range,
            number + 1,
            c_uint::MAX,
            libc::CLOSE_RANGE_CLOEXEC,
        )
    })?;
    Ok(())
}

/// For a child only: whatever owned a descriptor must never be used or dropped again.
pub(crate) fn close_all() -> io::Result<()> {
    // SAFETY: the caller gives them all up.
    check(unsafe { libc::syscall(libc::SYS_close_range, 0, c_uint::MAX, 0) })?;
    Ok(())
}

/// From now on no memory can be both written and run, or be made to run. It outlasts `exec`.
pub(crate) fn deny_write_execute() -> io::Result<()> {
    let (flags, none) = (
        c_long::from(libc::PR_MDWE_REFUSE_EXEC_GAIN as c_int),
        0 as c_long,
    );
    // SAFETY: the call takes no pointer.
    check(unsafe { libc::prctl(libc::PR_SET_MDWE, flags, none, none, none) }).map(drop)
}

/// A child that has exited. It is not reaped, so its number is still its own.
pub(crate) fn exited_child() -> Option<Pid> {
    let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: zeroes are a valid `siginfo_t`. The call either leaves them, or fills in a child's.
    Pid::from_raw(unsafe {
        let mut child: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(libc::P_ALL, 0, &mut child, options);
        child.si_pid()
    })
}

/// `execve`, with `ticket` in two registers that the call ignores and the filter reads.
pub(crate) fn exec(
    program: &CStr,
    arguments: &[CString],
    environment: &[CString],
    ticket: [u64; 2],
) -> io::Error {
    let list = |strings: &[CString]| -> Vec<*const c_char> {
        strings
            .iter()
            .map(|string| string.as_ptr())
            .chain([std::ptr::null()])
            .collect()
    };
    let (arguments, environment) = (list(arguments), list(environment));
    // SAFETY: each list is of strings and ends with a null, and all of them outlive the call.
    unsafe {
        libc::syscall(
            libc::SYS_execve,
            program.as_ptr(),
            arguments.as_ptr(),
            environment.as_ptr(),
            ticket[0],
            ticket[1],
        )
    };
    io::Error::last_os_error()
}

/// Changes the flags of a mount and of all below it. Unlike a remount, it leaves other flags alone.
/// With `ids`, a user namespace, files' owners are translated by that namespace's map.
pub(crate) fn set_mount_flags(
    mount: BorrowedFd<'_>,
    set: MountAttrFlags,
    clear: MountAttrFlags,
    ids: Option<BorrowedFd<'_>>,
) -> io::Result<()> {
    let change = libc::mount_attr {
        attr_set: u64::from(set.bits()) | ids.map_or(0, |_| libc::MOUNT_ATTR_IDMAP),
        attr_clr: clear.bits().into(),
        propagation: 0,
        userns_fd: ids.map_or(0, |ids| ids.as_raw_fd() as u64),
    };
    let (flags, size) = (
        libc::AT_EMPTY_PATH | libc::AT_RECURSIVE,
        size_of_val(&change),
    );
    // SAFETY: the kernel reads a string and `size` bytes of `change`, and both outlive the call.
    check(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount.as_raw_fd(),
            c"".as_ptr(),
            flags,
            &raw const change,
            size,
        )
    })?;
    Ok(())
}

/// The newest version of Landlock that the kernel has.
pub(crate) fn landlock_version() -> io::Result<c_long> {
    const ASK_VERSION: c_uint = 1;
    // SAFETY: with this flag the kernel takes no pointer, and makes no descriptor.
    check(unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            std::ptr::null::<u8>(),
            0usize,
            ASK_VERSION,
        )
    })
}

/// Installs a system-call filter, and gives the descriptor on which its refusals are announced.
pub(crate) fn install_announcing_filter(
    program: &[seccompiler::sock_filter],
) -> io::Result<OwnedFd> {
    let program = libc::sock_fprog {
        len: program.len().try_into().map_err(io::Error::other)?,
        filter: program.as_ptr().cast_mut().cast(),
    };
    let (mode, flags) = (
        libc::SECCOMP_SET_MODE_FILTER,
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER,
    );
    // SAFETY: the kernel only copies `len` instructions, which have the layout that it expects.
    let listener =
        check(unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) })?;
    // SAFETY: the call has just opened it, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(listener as RawFd) })
}

/// Fails an announced system call with `EPERM`, and gives its number. Call it only when `listener`
/// is readable, or it blocks.
pub(crate) fn refuse_syscall(listener: BorrowedFd<'_>) -> io::Result<c_int> {
    // SAFETY: it is all integers, and the kernel wants them zero.
    let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
    // SAFETY: the request's number encodes the size of the structure that the kernel writes.
    check(unsafe {
        libc::ioctl(
            listener.as_raw_fd(),
            libc::SECCOMP_IOCTL_NOTIF_RECV,
            &raw mut call,
        )
    })?;
    let refusal = libc::seccomp_notif_resp {
        id: call.id,
        val: 0,
        error: -libc::EPERM,
        flags: 0,
    };
    // SAFETY: likewise for the one that it reads.
    check(unsafe {
        libc::ioctl(
            listener.as_raw_fd(),
            libc::SECCOMP_IOCTL_NOTIF_SEND,
            &raw const refusal,
        )
    })?;
    Ok(call.data.nr)
}

/// Keeps each new connection in the kernel until it has sent something, or `seconds` have passed.
pub(crate) fn defer_accept(listener: BorrowedFd<'_>, seconds: c_int) -> io::Result<()> {
    set_tcp_option(listener, libc::TCP_DEFER_ACCEPT, seconds)
}

/// A socket that it accepts takes no more while it has so many bytes that it has yet to send.
pub(crate) fn limit_unsent(listener: BorrowedFd<'_>, bytes: c_int) -> io::Result<()> {
    set_tcp_option(listener, libc::TCP_NOTSENT_LOWAT, bytes)
}

fn set_tcp_option(listener: BorrowedFd<'_>, option: c_int, number: c_int) -> io::Result<()> {
    set_option(listener, libc::IPPROTO_TCP, option, number)
}

fn set_option(
    socket: BorrowedFd<'_>,
    level: c_int,
    option: c_int,
    number: c_int,
) -> io::Result<()> {
    let (value, size) = (
        (&raw const number).cast(),
        size_of::<c_int>() as libc::socklen_t,
    );
    // SAFETY: the kernel reads one `int`, and `number` is one.
    check(unsafe { libc::setsockopt(socket.as_raw_fd(), level, option, value, size) })?;
    Ok(())
}

/// In the network namespace that `socket` was made in.
pub(crate) fn bring_up_loopback(socket: BorrowedFd<'_>) -> io::Result<()> {
    // SAFETY: it is all integers and pointers, for which zeroes are valid.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as c_char));
    request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
    // SAFETY: for this request the kernel reads one `ifreq`.
    check(unsafe {
        libc::ioctl(
            socket.as_raw_fd(),
            libc::SIOCSIFFLAGS as _,
            &raw const request,
        )
    })?;
    Ok(())
}

/// The socket then gets only what `program` keeps of each packet.
pub(crate) fn filter_packets(
    socket: BorrowedFd<'_>,
    program: &[libc::sock_filter],
) -> io::Result<()> {
    attach(socket, libc::SO_ATTACH_FILTER, program)
}

/// It need not have a filter.
pub(crate) fn stop_filtering(socket: BorrowedFd<'_>) -> io::Result<()> {
    match set_option(socket, libc::SOL_SOCKET, libc::SO_DETACH_FILTER, 0) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

/// Each new connection then goes to the socket of `listener`'s group whose number `program` gives.
pub(crate) fn steer_connections(
    listener: BorrowedFd<'_>,
    program: &[libc::sock_filter],
) -> io::Result<()> {
    attach(listener, libc::SO_ATTACH_REUSEPORT_CBPF, program)
}

fn attach(socket: BorrowedFd<'_>, option: c_int, program: &[libc::sock_filter]) -> io::Result<()> {
    let program = libc::sock_fprog {
        len: program.len().try_into().map_err(io::Error::other)?,
        filter: program.as_ptr().cast_mut(),
    };
    let (value, size) = (
        (&raw const program).cast(),
        size_of_val(&program) as libc::socklen_t,
    );
    // SAFETY: the kernel reads one `sock_fprog`, and only copies its `len` instructions.
    check(unsafe { libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, option, value, size) })?;
    Ok(())
}

pub(crate) fn host_name() -> Option<String> {
    let mut name = [0u8; 256];
    // SAFETY: the call writes no more than the length that it is given.
    check(unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len()) }).ok()?;
    Some(
        CStr::from_bytes_until_nul(&name)
            .ok()?
            .to_str()
            .ok()?
            .to_owned(),
    )
}

fn check<T: Default + PartialOrd>(result: T) -> io::Result<T> {
    match result < T::default() {
        true => Err(io::Error::last_os_error()),
        false => Ok(result),
    }
}

/// 128 random bits.
pub(crate) fn random() -> io::Result<[u64; 2]> {
    let mut bytes = [0; 16];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
    let bits = u128::from_ne_bytes(bytes);
    Ok([(bits >> 64) as u64, bits as u64])
}
