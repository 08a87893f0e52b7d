//! Keeps printing from blocking when the logger is slow or dead.
//!
//! Standard output and error are a pipe straight to the logger, so the last words of a crash are
//! kept. The pipe has to block, because `println!` panics on any error. So a thread watches it
//! whenever it holds something, and if it is full, empties it and counts the loss.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::log;

/// How often a pipe that holds something is looked at, and so the longest that a print waits.
const PATIENCE: Duration = Duration::from_millis(5);

pub(crate) fn start(pipe: OwnedFd) -> io::Result<()> {
    let thread = std::thread::Builder::new().name("output-valve".into());
    thread.spawn(move || while watch(&pipe) {})?;
    Ok(())
}

/// One round. False once the program has closed its own output.
fn watch(pipe: &OwnedFd) -> bool {
    let mut readable = [PollFd::new(pipe, PollFlags::IN)];
    if poll(&mut readable, None).is_ok() && readable[0].revents().contains(PollFlags::HUP) {
        return false;
    }
    std::thread::sleep(PATIENCE);
    if is_full() {
        discard(pipe);
    }
    true
}

fn is_full() -> bool {
    let output = rustix::stdio::stdout();
    let mut writable = [PollFd::new(&output, PollFlags::OUT)];
    poll(&mut writable, Some(&Timespec::default())) == Ok(0)
}

fn discard(pipe: &OwnedFd) {
    let held = rustix::io::ioctl_fionread(pipe).unwrap_or(0);
    if let Ok(bytes) = rustix::io::read(pipe, &mut vec![0; held as usize]) {
        log::lost_output(bytes as u64);
    }
}
