//! The file in memory in which pubd keeps what it has published. The launcher never reads it.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};

use crate::Error;
use crate::error::Step;

pub(crate) fn create() -> Result<Arc<OwnedFd>, Error> {
    let file = memfd_create("snapshot", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING);
    file.map(Arc::new).step("make a file for the snapshot")
}

/// After this no process can change it. It fails while one has it mapped for writing.
pub(crate) fn seal(file: &OwnedFd) -> Result<(), Error> {
    fcntl_add_seals(file, SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK)
        .step("seal the snapshot")
}
