//! Reaches the descriptors that the SDK keeps to itself.
#![allow(unsafe_code)]

use std::os::fd::{FromRawFd, OwnedFd};

use rustix::net::{AddressFamily, sockopt::socket_domain};

/// A copy of each Unix socket that the process holds, in the order of their numbers.
pub(crate) fn channels() -> impl Iterator<Item = OwnedFd> {
    const SEARCHED: i32 = 64;
    let copies = (0..SEARCHED).filter_map(|number| {
        // SAFETY: the call takes no pointer, and fails for a number that is not open.
        let copy = unsafe { libc::fcntl(number, libc::F_DUPFD_CLOEXEC, SEARCHED) };
        // SAFETY: the copy is new, so nothing else owns it.
        (copy >= 0).then(|| unsafe { OwnedFd::from_raw_fd(copy) })
    });
    copies.filter(|copy| socket_domain(copy) == Ok(AddressFamily::UNIX))
}

pub(crate) fn thread_cpu() -> std::time::Duration {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` can be written to.
    let result = unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    assert_eq!(result, 0);
    std::time::Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
