//! What the launcher tells the adapter.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use casemate_wire::control::{RequestLimits, SecretBytes};
use serde::{Deserialize, Serialize};

/// Read only at start. The member is `Role::Service`, is always relayed, and has a jail that runs
/// programs. It needs routes: it can be neither a filter nor a job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// Not empty, and with `{socket}` left as it is. The program is an absolute path whose links
    /// have not been followed: a virtual environment's Python is one.
    pub command: Vec<String>,
    /// Absolute.
    pub code: Option<PathBuf>,
    /// The service's `env`. It is for the server alone, so it does not go in the grants.
    pub environment: BTreeMap<String, String>,
    /// Those that it is granted. Each becomes a file in `$CASEMATE_SECRETS`.
    pub secrets: BTreeMap<String, SecretBytes>,
    /// Whether it has `egress`. If not, the server may connect to nothing at all.
    pub may_connect: bool,
    pub limits: RequestLimits,
    /// The member's own timeouts, so that the adapter can act before the launcher does.
    pub start_timeout: Duration,
    pub hang_timeout: Duration,
    pub drain_timeout: Duration,
}
