//! The launcher: the one process that keeps root. It starts each member of a site in a jail of its
//! own, makes the channels between them, restarts what dies, and stops them in order.
//!
//! It trusts the [`Plan`] that it is given, and no child. It holds the state directory, the
//! listening sockets and the UID map. It reads nothing from the network, and from a child only a
//! `Report`. It has one thread and no async runtime.
//!
//! - `plan`: what is to run.
//! - `site`: what is set up once, before anything runs.
//! - `state`: the state directory.
//! - `users`: the UID map.
//! - `program`: a private copy of a binary, and the libraries that it needs.
//! - `listener`: listening sockets.
//! - `jail`: from `clone` to `exec`.
//! - `process`: a running child and its control channel.
//! - `supervisor`: the loop that decides what to start and stop.
//! - `restart`: how long to wait before a restart.
//! - `system`: every `unsafe` call.

mod error;
mod jail;
mod listener;
mod plan;
mod process;
mod program;
mod restart;
mod site;
mod state;
mod supervisor;
mod system;
mod users;

pub use error::Error;
pub use plan::{MemberPlan, Plan};

/// Runs a site until SIGTERM or SIGINT. Call it from a process that has only one thread.
pub fn run(plan: Plan) -> Result<(), Error> {
    supervisor::Supervisor::new(site::Site::prepare(plan)?)?.run()
}

/// Whether the launcher can give each process a UID of its own.
pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}
