//! What is said on the admin socket: a [`Request`] as one line of JSON, then the launcher's
//! [`Answer`](casemate_wire::admin::Answer) as another.
//!
//! An upgrade replaces the command while the old site still runs, so the two can differ in age.
//! Hence JSON, in which unknown fields are ignored. Never rename anything here or in an answer, and
//! give each new field a default.

use std::collections::BTreeMap;

use casemate_wire::admin::Kernel;
use casemate_wire::control::Member;
use casemate_wire::usage::Figures;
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
    /// Its answer is a [`UsageAnswer`].
    Usage,
    /// Any command that was added after this monitor was built.
    #[serde(other)]
    Unknown,
}

/// The answer to [`Request::Usage`]. Its failure reads as that of any other answer does.
#[derive(Debug, Serialize, Deserialize)]
pub enum UsageAnswer {
    Usage(Box<Accounts>),
    Failed { cause: String },
}

/// All that has been spent since the monitor started.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Accounts {
    /// When that was, since 1970. It tells one monitor's accounts from the next one's.
    pub opened_ns: u64,
    pub age_ns: u64,
    /// The kernel's figures are from the launcher's start, so only their difference compares.
    pub kernel_then: Kernel,
    pub kernel_now: Kernel,
    pub charges: Vec<(Account, Figures)>,
    /// Each member that has reported.
    pub members: Vec<(Member, Spending)>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Account {
    pub service: Option<String>,
    pub route: Option<String>,
    pub class: Option<String>,
    /// If not, a daemon measured it.
    pub is_self_reported: bool,
}

/// What a member says that its own CPU time went on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spending {
    pub requests_ns: u64,
    pub overheads_ns: BTreeMap<String, u64>,
}
