//! The calls that have no safe wrapper.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};
use std::ptr::{null, without_provenance_mut};

/// A copy of each descriptor that the process holds, in the order of their numbers.
pub(crate) fn descriptors() -> impl Iterator<Item = OwnedFd> {
    const SEARCHED: i32 = 64;
    (0..SEARCHED).filter_map(|number| {
        // SAFETY: the call takes no pointer, and fails for a number that is not open.
        let copy = unsafe { libc::fcntl(number, libc::F_DUPFD_CLOEXEC, SEARCHED) };
        // SAFETY: the copy is new, so nothing else owns it.
        (copy >= 0).then(|| unsafe { OwnedFd::from_raw_fd(copy) })
    })
}

pub(crate) fn read_memory(pid: i32, address: usize, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0u8; length];
    let [ours, theirs] =
        [bytes.as_mut_ptr().cast(), without_provenance_mut(address)].map(|iov_base| libc::iovec {
            iov_base,
            iov_len: length,
        });
    // SAFETY: the kernel writes at most `length` bytes to `bytes`, and checks the other address.
    match unsafe { libc::process_vm_readv(pid, &ours, 1, &theirs, 1, 0) } {
        ..0 => Err(io::Error::last_os_error()),
        _ => Ok(bytes),
    }
}

/// Unlike `Command::exec`, it leaves the process as it was if it fails.
pub(crate) fn exec(words: &[&str]) -> io::Error {
    let words: Vec<_> = words.iter().flat_map(|&word| CString::new(word)).collect();
    let pointers = words.iter().map(|word| word.as_ptr());
    let pointers: Vec<_> = pointers.chain([null()]).collect();
    // SAFETY: the list is of strings and ends with a null, and all of them outlive the call.
    unsafe { libc::execv(words[0].as_ptr(), pointers.as_ptr()) };
    io::Error::last_os_error()
}

/// The path by which it was started. A jail has no `/proc` to ask.
pub(crate) fn own_binary() -> String {
    // SAFETY: the kernel gives every process this entry, a string that lasts as long as it does.
    let path = unsafe { CStr::from_ptr(libc::getauxval(libc::AT_EXECFN) as _) };
    path.to_string_lossy().into_owned()
}

pub(crate) fn own_loader() -> String {
    // SAFETY: null pointers are valid in the structure. `dladdr` only compares the address, and if
    // it succeeds, the name is a string that lasts as long as the loader is mapped.
    let path = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        let base = libc::getauxval(libc::AT_BASE);
        assert_ne!(libc::dladdr(base as _, &mut found), 0);
        CStr::from_ptr(found.dli_fname)
    };
    path.to_string_lossy().into_owned()
}

/// Zero if the kernel has none.
pub(crate) fn landlock_version() -> libc::c_long {
    const ASK_VERSION: libc::c_uint = 1;
    let call = libc::SYS_landlock_create_ruleset;
    // SAFETY: with this flag the kernel takes no pointer, and makes no descriptor.
    unsafe { libc::syscall(call, null::<u8>(), 0usize, ASK_VERSION) }.max(0)
}
