//! nginx as a server of files.

use std::fmt;
use std::path::Path;

use serde::Serialize;

/// How it sends a file. Which is fastest depends on the file's size.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct Tuning(&'static str);

impl Tuning {
    pub(crate) const ALL: [Self; 3] = [
        Self("sendfile on; tcp_nopush on"),
        Self("sendfile on; tcp_nopush off"),
        Self("sendfile off"),
    ];

    /// Without `reuseport`, one worker would take nearly all of the connections.
    pub(crate) fn site(self, root: &Path) -> String {
        format!(
            "{}; open_file_cache max=2000;
             server {{ listen ADDRESS reuseport backlog=4096; root {root:?}; }}",
            self.0
        )
    }
}

impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.0)
    }
}
