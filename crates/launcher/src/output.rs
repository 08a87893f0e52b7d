//! What a child's standard output and error are connected to.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;

/// How much a child can print before the logger has to read it.
const OUTPUT_BUFFER: usize = 256 * 1024;

/// Two openings of the reading end. Were they one, the child could make the logger's reads block.
pub(crate) struct OutputPipe {
    pub for_logger: OwnedFd,
    pub for_child: OwnedFd,
}

impl OutputPipe {
    pub(crate) fn new() -> io::Result<(Self, OwnedFd)> {
        let (reader, writer) = io::pipe()?;
        // Without root this can be refused, and the usual size will do.
        let _ = rustix::pipe::fcntl_setpipe_size(&reader, OUTPUT_BUFFER);
        let path = format!("/proc/self/fd/{}", reader.as_raw_fd());
        let open = || {
            File::options()
                .read(true)
                .custom_flags(libc::O_NONBLOCK)
                .open(&path)
        };
        let pipe = Self {
            for_logger: open()?.into(),
            for_child: open()?.into(),
        };
        Ok((pipe, writer.into()))
    }
}

/// The launcher's standard error. A terminal is opened anew, so that the logger cannot read keys.
pub(crate) fn terminal() -> io::Result<OwnedFd> {
    if !io::stderr().is_terminal() {
        return io::stderr().as_fd().try_clone_to_owned();
    }
    let open = |path| {
        File::options()
            .write(true)
            .custom_flags(libc::O_NOCTTY)
            .open(path)
    };
    // After `su` the terminal is another user's, and only the second name opens it.
    Ok(open("/proc/self/fd/2")
        .or_else(|_| open("/dev/tty"))?
        .into())
}

#[cfg(test)]
mod tests {
    use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};

    use super::*;

    #[test]
    fn a_child_cannot_make_the_loggers_end_of_its_pipe_block() {
        let (pipe, _writer) = OutputPipe::new().unwrap();
        fcntl_setfl(&pipe.for_child, OFlags::empty()).unwrap();
        assert!(
            fcntl_getfl(&pipe.for_logger)
                .unwrap()
                .contains(OFlags::NONBLOCK)
        );
    }
}
