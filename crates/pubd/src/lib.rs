//! pubd, the publisher: it reads and checks the site's templates, and sends each service those that
//! it was granted, with what they include, and every process with routes the error pages.
//!
//! One process has one version. To publish is to start another, which the launcher gives channels
//! only if it finds no mistake.
//!
//! It trusts the launcher, whose word on a channel decides the share, and reads from no other
//! process. It holds the template tree, read-only, and its snapshot.
//!
//! - `settings`: what it is told.
//! - `tree`: one version, and the shares of it. `files` reads it, `check` finds its mistakes, and
//!   `error_pages` renders those.
//! - `error`: the report of mistakes.
//! - `snapshot`: the same version after a crash.
//! - `delivery`: sends the shares.
#![forbid(unsafe_code)]

mod check;
mod delivery;
mod error;
mod error_pages;
mod files;
mod settings;
mod snapshot;
#[cfg(test)]
mod tests;
mod tree;

use std::fs::File;
use std::process::ExitCode;

use casemate_child::{Control, Event};
use casemate_wire::control::Purpose;

use delivery::Deliveries;
pub use error::Error;
pub use files::is_template;
pub use settings::{Named, Settings};
pub use tree::Tree;

/// Runs pubd, in a process that the launcher started.
pub fn main() -> ExitCode {
    match casemate_child::run(serve) {
        Ok(Some(())) => ExitCode::SUCCESS,
        Ok(None) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

/// `None` once it has logged why it cannot.
async fn serve(mut control: Control<Settings>, settings: Settings) -> Option<()> {
    if settings.only_check {
        return read(&settings).map(drop);
    }
    let mut deliveries = None;
    loop {
        match (control.next().await, &mut deliveries) {
            (Event::Take(Purpose::Snapshot, file), None) => {
                deliveries = Some(Deliveries::new(recall_or_read(&file.into(), &settings)?));
                control.reporter().ready();
            }
            (Event::Take(Purpose::Link(peer, _), end), Some(deliveries)) => {
                deliveries.begin(peer.member, end);
            }
            (Event::Stop, _) => return Some(()),
            // New settings come with a new process.
            _ => {}
        }
    }
}

fn recall_or_read(snapshot: &File, settings: &Settings) -> Option<Tree> {
    let complain = |error| tracing::error!("cannot use the snapshot of the templates: {error}");
    if let Some(tree) = snapshot::load(snapshot).map_err(complain).ok()? {
        return Some(tree);
    }
    let tree = read(settings)?;
    snapshot::save(snapshot, &tree).map_err(complain).ok()?;
    Some(tree)
}

fn read(settings: &Settings) -> Option<Tree> {
    let complain = |error: Error| error.parts().for_each(|part| tracing::error!("{part}"));
    Tree::read(settings).map_err(complain).ok()
}
