//! Between acmed and keyd: acmed asks, and keyd answers each question before it reads the next.
//! No private key is in any of it.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::{MAX_FRAME, Message};

/// All but the first name a certificate by its [`Wanted::id`], and are refused until it is due.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Question {
    /// Answered with [`Answer::Wanted`].
    Wanted,
    /// Answered with [`Answer::Request`].
    Request(String),
    /// Put these up, in place of any others, for as long as this channel lasts. The answer comes
    /// once the dispatchers have them.
    PutUp(String, Vec<Challenge>),
    /// Check, store and serve this chain, in PEM.
    Store(String, String),
    /// Take the challenges down.
    TakeDown,
}

impl Message for Question {
    const LIMIT: usize = 256 * 1024;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Answer {
    Wanted(Vec<Wanted>),
    /// A certificate signing request, in DER. Its key is the same until a chain is stored, even if
    /// another keyd is asked.
    Request(Vec<u8>),
    Done,
    /// Why, and the fix if there is one, for the log.
    Refused(String),
}

impl Message for Answer {
    const LIMIT: usize = MAX_FRAME;
}

/// A certificate that the config asks for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wanted {
    /// The same for the same names and issuer, and fit to be a file's name.
    pub id: String,
    pub names: Vec<String>,
    /// The URL of the ACME server's directory.
    pub issuer: String,
    /// When to order it. In the past if there is none yet.
    pub due: SystemTime,
    /// When the stored one expires.
    pub expires: Option<SystemTime>,
}

/// One name's TLS-ALPN-01 challenge.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Challenge {
    pub name: String,
    /// The SHA-256 of the key authorization.
    pub digest: [u8; 32],
}
