//! The system calls that have no safe wrapper. All of the launcher's `unsafe` is here.
#![allow(unsafe_code)]

use std::ffi::{CString, c_int, c_long, c_uint};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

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
    // SAFETY: the caller gives up `number`. `dup3` refuses to replace `descriptor` with itself.
    check(unsafe { libc::dup3(descriptor.as_raw_fd(), number, 0) })?;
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

/// Changes the flags of the mount at `path`. Unlike a remount, it leaves the other flags alone.
pub(crate) fn set_mount_flags(
    path: &Path,
    set: MountAttrFlags,
    clear: MountAttrFlags,
) -> io::Result<()> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    let change = libc::mount_attr {
        attr_set: set.bits().into(),
        attr_clr: clear.bits().into(),
        propagation: 0,
        userns_fd: 0,
    };
    let size = size_of_val(&change);
    // SAFETY: the kernel reads a string and `size` bytes of `change`, and both outlive the call.
    check(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            path.as_ptr(),
            0,
            &raw const change,
            size,
        )
    })?;
    Ok(())
}

/// Keeps each new connection in the kernel until it has sent something, or `seconds` have passed.
pub(crate) fn defer_accept(listener: BorrowedFd<'_>, seconds: c_int) -> io::Result<()> {
    let (value, size) = (
        (&raw const seconds).cast(),
        size_of::<c_int>() as libc::socklen_t,
    );
    // SAFETY: the kernel reads one `int`, and `seconds` is one.
    check(unsafe {
        libc::setsockopt(
            listener.as_raw_fd(),
            libc::IPPROTO_TCP,
            libc::TCP_DEFER_ACCEPT,
            value,
            size,
        )
    })?;
    Ok(())
}

fn check<T: Default + PartialOrd>(result: T) -> io::Result<T> {
    match result < T::default() {
        true => Err(io::Error::last_os_error()),
        false => Ok(result),
    }
}
