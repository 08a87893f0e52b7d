//! What is said on the admin socket: a [`Request`] as one line of JSON, then the launcher's
//! [`Answer`](casemate_wire::admin::Answer) as another.
//!
//! An upgrade replaces the command while the old site still runs, so the two can differ in age.
//! Hence JSON, in which unknown fields are ignored. Never rename anything here or in an answer, and
//! give each new field a default.

use serde::{Deserialize, Serialize};

/// A name is a service's, or a member's in full, such as `dbproxy.main`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "snake_case")]
pub enum Request {
    Status,
    Reload,
    Restart {
        name: String,
    },
    Stop {
        name: String,
    },
    Start {
        name: String,
    },
    Trigger {
        name: String,
        /// Whether the answer is the run's result.
        #[serde(default)]
        wait: bool,
    },
    ReopenLogs,
    /// Restarts pubd.
    Publish,
    /// Any command that was added after this monitor was built.
    #[serde(other)]
    Unknown,
}
