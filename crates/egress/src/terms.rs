//! What the launcher tells the daemon.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{SocketAddr, SocketAddrV4};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

/// They grant nothing, and a reload changes them in place.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// For each service that has `egress`, where that stands, as `file:line`.
    pub places: BTreeMap<String, String>,
}

/// What one process of a service may reach, for as long as it runs.
pub type Terms = Vec<Destination>;

/// It displays as the config has it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Destination {
    /// In lower case, with no final dot.
    pub name: String,
    /// Where the process finds it, in its own network. The port is the real one.
    pub inside: SocketAddrV4,
    pub way: Way,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Way {
    /// To those of the name's addresses that are public, or in one of these networks.
    LookUp(Vec<IpNet>),
    ConnectTo(SocketAddr),
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.name, self.inside.port())
    }
}
