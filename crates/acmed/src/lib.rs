//! acmed: it has certificates issued and renewed by an ACME server.
#![forbid(unsafe_code)]

use serde::{Deserialize, Serialize};

/// Which certificates are wanted is for keyd to say.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    /// The URL of the server's directory.
    pub directory: String,
    /// An email address.
    pub contact: Option<String>,
    /// In PEM: the authorities that the server's own certificate is checked against.
    pub roots: Vec<u8>,
}
