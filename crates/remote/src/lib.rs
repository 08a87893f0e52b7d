//! Both ends of a connection to a proxy on another machine.

#![forbid(unsafe_code)]

use std::time::Duration;

use casemate_wire::control::SecretBytes;
use serde::{Deserialize, Serialize};

/// The bytes in a service's token.
pub const TOKEN_BYTES: usize = 20;

/// For a web host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ForwardSettings {
    /// The config's name for the database.
    pub name: String,
    /// A name or an IP address, with no brackets. The proxy's certificate must have it.
    pub host: String,
    pub port: u16,
    /// PEM certificates, and the only ones trusted.
    pub roots: String,
    /// The longest that a call may go unanswered.
    pub call_timeout: Duration,
}

/// For the database's machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ServerTls {
    /// PEM: the proxy's certificate, then those that lead to a root.
    pub certificates: String,
    /// PEM.
    pub private_key: SecretBytes,
}
