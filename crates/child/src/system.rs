//! Takes ownership of the descriptor that the launcher left open, and walks the stack.
#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use casemate_wire::control::{DESCRIPTOR, MARKER};

/// The control channel, once, in a process that the launcher started.
pub(crate) fn take_control_channel() -> Option<OwnedFd> {
    static TAKEN: AtomicBool = AtomicBool::new(false);
    if std::env::var_os(MARKER).is_none() || TAKEN.swap(true, Ordering::Relaxed) {
        return None;
    }
    // SAFETY: the launcher sets the marker only for a process that inherits this descriptor, and
    // `TAKEN` makes this its only owner.
    Some(unsafe { OwnedFd::from_raw_fd(DESCRIPTOR) })
}

/// The path by which the program was started, and the address at which it began to run.
pub(crate) fn program() -> Option<(PathBuf, u64)> {
    // SAFETY: `getauxval` takes any number, and only reads what the kernel gave the process.
    let [path, entry] =
        [libc::AT_EXECFN, libc::AT_ENTRY].map(|key| unsafe { libc::getauxval(key) });
    if path == 0 {
        return None;
    }
    // SAFETY: the kernel put this string at the top of the first stack, which is never freed.
    let path = unsafe { CStr::from_ptr(path as *const libc::c_char) };
    Some((OsStr::from_bytes(path.to_bytes()).into(), entry as _))
}

// The unwinder that the standard library links for its panics.
unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
}

/// Of the `depth` innermost calls on this thread.
pub(crate) fn return_addresses(depth: usize) -> Vec<u64> {
    const GO_ON: c_int = 0;
    const STOP: c_int = 5;

    unsafe extern "C" fn visit(frame: *mut c_void, walk: *mut c_void) -> c_int {
        // SAFETY: `walk` is the pair below, which nothing else uses until the walk has ended.
        let (addresses, depth) = unsafe { &mut *walk.cast::<(Vec<u64>, usize)>() };
        if addresses.len() == *depth {
            return STOP;
        }
        // SAFETY: the unwinder's frame is valid during this call.
        addresses.push(unsafe { _Unwind_GetIP(frame) } as u64);
        GO_ON
    }

    let mut walk: (Vec<u64>, usize) = (Vec::new(), depth);
    // SAFETY: `visit` gets the type that it expects, and only before this returns.
    unsafe { _Unwind_Backtrace(visit, (&raw mut walk).cast()) };
    walk.0
}
