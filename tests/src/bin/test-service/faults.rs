//! What a service should not do.

use std::path;
use std::process::Command;
use std::time::Duration;

use axum::Router;
use axum::extract::Path;
use axum::routing::{get, post};
use casemate::OrNotFound;

use crate::system;

const CHILD: &str = "--child";

pub(crate) fn routes() -> Router {
    Router::new()
        .route("/{any}/spawn", post(spawn))
        .route("/{any}/channels", get(count_channels))
        .route("/{any}/garble/{channel}", post(garble))
}

/// Starts a process, and never waits for it. It works only in a jail, which has the program in /bin.
async fn spawn() -> casemate::Result<()> {
    let program = std::env::args_os().next().or_not_found()?;
    Command::new(path::Path::new("/bin").join(program))
        .arg(CHILD)
        .spawn()?;
    Ok(())
}

pub(crate) fn is_child() -> bool {
    std::env::args().any(|argument| argument == CHILD)
}

/// For longer than a test waits, and not for ever.
pub(crate) fn outstay() {
    std::thread::sleep(Duration::from_secs(300));
}

async fn count_channels() -> String {
    system::channels().count().to_string()
}

async fn garble(Path((_, channel)): Path<(String, usize)>) -> casemate::Result<()> {
    let channel = system::channels().nth(channel).or_not_found()?;
    rustix::io::write(channel, &[0xff; 64])?;
    Ok(())
}
