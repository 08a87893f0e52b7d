//! Between the logger and every other child. The channel, not a record, says who is speaking.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::{Message, RequestId};

/// The most bytes of an event's text. A longer one is cut by its sender.
pub const MAX_TEXT: usize = 32 * 1024;

/// The most bytes of each text in an [`Access`]. A longer one is cut by its sender.
pub const MAX_FIELD: usize = 8 * 1024;

/// Logged for a request whose client left before there was a response, as other servers do.
pub const CLIENT_LEFT: u16 = 499;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Level {
    Error,
    Warn,
    Info,
    Debug,
    Trace,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Record {
    Access(Access),
    Event {
        level: Level,
        text: String,
    },
    /// What the sender had to drop since it last said so, because the logger was slow or dead.
    Lost {
        records: u64,
        printed_bytes: u64,
    },
    /// From a dispatcher: a request that it relayed, with the name of the service or filter.
    Relayed(String, Access),
    /// From the switchboard. Without a `callee`, it answered for itself.
    Call {
        caller: String,
        callee: Option<String>,
        access: Access,
    },
}

impl Message for Record {
    const LIMIT: usize = MAX_TEXT + 64;
}

/// One answered request. The texts are the client's bytes, not yet escaped; an absent one is empty.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    pub client: IpAddr,
    pub request: RequestId,
    #[serde(with = "serde_bytes")]
    pub request_line: Vec<u8>,
    pub status: u16,
    pub body_bytes: u64,
    #[serde(with = "serde_bytes")]
    pub referer: Vec<u8>,
    #[serde(with = "serde_bytes")]
    pub user_agent: Vec<u8>,
}

/// From the logger: how many of this channel's records it has dealt with, in all. If the logger
/// dies, the sender counts the rest as lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Written(pub u64);

impl Message for Written {
    const LIMIT: usize = 9;
}
