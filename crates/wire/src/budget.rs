//! What one request may use of its service, and what follows when it uses more.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::relay::Stream;

/// One key of a `[[service.NAME.budget]]`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Budget {
    /// With none, it is for each request that no budget with routes claims.
    pub routes: Vec<String>,
    pub measure: Measure,
    /// In the measure's unit. To use exactly this much is no overrun.
    pub most: u64,
    pub action: Action,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Measure {
    /// In nanoseconds.
    Cpu,
    /// In nanoseconds, until the response has ended.
    Time,
    DatabaseCalls,
    /// In bytes of the body.
    ResponseSize,
}

impl Measure {
    pub const ALL: [Self; 4] = [
        Self::Cpu,
        Self::Time,
        Self::DatabaseCalls,
        Self::ResponseSize,
    ];

    /// As the config has it.
    pub fn key(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Time => "time",
            Self::DatabaseCalls => "database_calls",
            Self::ResponseSize => "response_size",
        }
    }

    /// An amount of it, with its unit.
    pub fn show(self, amount: u64) -> impl fmt::Display {
        fmt::from_fn(move |f| match self {
            Self::Cpu | Self::Time => write!(f, "{:?}", Duration::from_nanos(amount)),
            Self::DatabaseCalls => write!(f, "{amount}"),
            Self::ResponseSize => write!(f, "{amount} bytes"),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Log,
    Cancel,
    /// Cancel, and have the client put in the class `demoted` for this long.
    Demote(Duration),
}

impl Action {
    pub fn cancels(self) -> bool {
        self != Self::Log
    }
}

/// A service's word that a request has overrun a budget that demotes. It is sent before the
/// request's loan or stream ends, and counts for nothing after.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Demotion {
    pub request: Held,
    /// A claim. The dispatcher allows no more than the longest in the service's config.
    pub time: Duration,
}

/// A request, by the way in which it came on this channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Held {
    /// By its connection's number.
    Loan(u64),
    Stream(Stream),
}
