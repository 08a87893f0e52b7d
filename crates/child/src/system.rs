//! Takes ownership of the descriptor that the launcher left open.
#![allow(unsafe_code)]

use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};

use casemate_wire::control::{DESCRIPTOR, MARKER};
use rustix::io::{FdFlags, fcntl_setfd};

/// The control channel, once, in a process that the launcher started.
pub(crate) fn take_control_channel() -> Option<OwnedFd> {
    static TAKEN: AtomicBool = AtomicBool::new(false);
    if std::env::var_os(MARKER).is_none() || TAKEN.swap(true, Ordering::Relaxed) {
        return None;
    }
    // SAFETY: the launcher sets the marker only for a process that inherits this descriptor, and
    // `TAKEN` makes this its only owner.
    let channel = unsafe { OwnedFd::from_raw_fd(DESCRIPTOR) };
    // No program that this process starts is to have it.
    fcntl_setfd(&channel, FdFlags::CLOEXEC).ok()?;
    Some(channel)
}
