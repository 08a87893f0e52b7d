//! What keyd is told.

use casemate_wire::control::SecretBytes;
use serde::{Deserialize, Serialize};

/// Read only at start, so a new certificate means a new keyd, and a bad one a failed start.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub listeners: Vec<ListenerKeys>,
    /// Check the certificates, and exit.
    pub only_check: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListenerKeys {
    /// Its dispatcher is sent these certificates, and can use only their keys. Until an ACME
    /// certificate comes, stored ones that share a name stand in for it.
    pub name: String,
    pub sources: Vec<Source>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Source {
    /// PEM files as they were read, unparsed.
    Files {
        chain: Vec<u8>,
        key: SecretBytes,
        /// Where the config names them, as `file:line`.
        location: String,
    },
    /// One certificate for these names, from the ACME server with this directory URL.
    Acme { names: Vec<String>, issuer: String },
    /// A self-signed certificate for this machine's loopback names, kept from run to run.
    Local,
}
