use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub root: Root,
    /// The service's own. What a request's route matches is left out of its file's name.
    pub routes: Vec<String>,
    /// The file that stands for its directory.
    pub index: String,
    /// For a single-page app: the file for a page that has none of its own.
    pub fallback: Option<String>,
    /// `Cache-Control`, by the start of a file's name under the root. The longest match wins.
    pub cache_control: BTreeMap<String, String>,
    /// How long a client may take nothing of a response.
    pub stall_timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Root {
    /// Absolute, and granted as a path of the host.
    Path(PathBuf),
    /// The name of a directory that services write. Its files are not trusted as the site's own.
    Shared(String),
}

pub fn main() -> ExitCode {
    ExitCode::FAILURE
}
