//! Starts a site, and adds services to one. The files that it writes are in `scaffold/`, beside
//! `src/`. It overwrites nothing, and a failure leaves everything as it was.
//!
//! - `new`, `add`: the commands. `name`: what a service may be called.
//! - `workspace`: the cargo workspace. `lock`: the versions that a new one starts with.
//! - `sdk`: where the SDK comes from. `origin`: how the build finds that out.
//! - `document`: edits TOML. `changes`: writes files, or undoes that.

mod add;
mod changes;
mod document;
mod lock;
mod name;
mod new;
#[cfg(test)]
mod origin;
mod sdk;
mod workspace;

use std::io::Write;
use std::path::{Path, PathBuf};

use clap::Args;

pub(crate) use add::add;
pub(crate) use new::new;

#[derive(Args)]
pub(crate) struct NewArguments {
    /// A new or empty directory, such as `blog` or `.`
    name: PathBuf,
    /// A checkout of Casemate, or its git URL with an optional #REVISION [default: where this
    /// command was installed from]
    #[arg(long, value_name = "PATH_OR_GIT_URL")]
    sdk: Option<String>,
}

#[derive(Args)]
pub(crate) struct AddArguments {
    /// The name of the service, its crate and its route
    service: String,
    /// As for `new`, if the workspace does not depend on the SDK yet
    #[arg(long, value_name = "PATH_OR_GIT_URL")]
    sdk: Option<String>,
}

/// A user's path or name, so that it cannot drive the terminal.
fn shown(path: impl AsRef<Path>) -> String {
    let mut safe = String::new();
    for character in path.as_ref().to_string_lossy().chars() {
        match character.is_control() {
            true => safe.extend(character.escape_default()),
            false => safe.push(character),
        }
    }
    safe
}

/// The work is done, even if nobody is reading.
fn say(text: &str) {
    let _ = std::io::stdout().write_all(text.as_bytes());
}
