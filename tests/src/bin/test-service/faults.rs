//! What a service should not do.

use std::process::Command;
use std::time::{Duration, Instant};
use std::{io, path};

use axum::Router;
use axum::extract::Path;
use axum::routing::{get, post};
use casemate::OrNotFound;

use crate::system;

const CHILD: &str = "--child";

/// Longer than a test waits, and not for ever.
const AGES: Duration = Duration::from_secs(300);

pub(crate) fn routes() -> Router {
    Router::new()
        .route("/{any}/spawn", post(spawn))
        .route("/{any}/channels", get(count_channels))
        .route("/{any}/garble/{channel}", post(garble))
        .route("/{any}/block", post(async || outstay()))
        .route("/{any}/verdict", get(async || casemate::Verdict::Pass))
        .route("/{any}/spin", post(spin))
}

/// Holds up or fails the start, for as long as the test keeps a file in the working directory.
pub(crate) fn stumble() -> io::Result<()> {
    while path::Path::new("hold").exists() {
        std::thread::sleep(Duration::from_millis(10));
    }
    match path::Path::new("fail").exists() {
        true => Err(io::Error::other("told to fail")),
        false => Ok(()),
    }
}

async fn spin() {
    let began = Instant::now();
    while began.elapsed() < AGES {
        std::hint::spin_loop();
    }
}

/// Starts a process, and never waits for it. It works only in a jail, and with `syscalls`.
async fn spawn() -> casemate::Result<()> {
    let program = std::env::args_os().next().or_not_found()?;
    Command::new(path::Path::new("/jail/bin").join(program))
        .arg(CHILD)
        .spawn()?;
    Ok(())
}

pub(crate) fn is_child() -> bool {
    std::env::args().any(|argument| argument == CHILD)
}

pub(crate) fn outstay() {
    std::thread::sleep(AGES);
}

async fn count_channels() -> String {
    system::channels().count().to_string()
}

async fn garble(Path((_, channel)): Path<(String, usize)>) -> casemate::Result<()> {
    let channel = system::channels().nth(channel).or_not_found()?;
    rustix::io::write(channel, &[0xff; 64])?;
    Ok(())
}
