//! Between a dispatcher and keyd: certificates one way, and what is to be signed the other.

use serde::{Deserialize, Serialize};

use crate::{MAX_FRAME, Message};

/// The most requests to sign that a dispatcher may have unanswered on one channel.
pub const MAX_SIGNING: usize = 64;

/// Names a key on one channel. It stays good for a while after its certificate is replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct KeyId(pub u64);

#[derive(Debug, Serialize, Deserialize)]
pub struct Sign {
    /// Of the dispatcher's choice, for the answer.
    pub number: u64,
    pub key: KeyId,
    /// A TLS `SignatureScheme`.
    pub scheme: u16,
    /// What rustls asks a signer to sign, not hashed.
    #[serde(with = "serde_bytes")]
    pub message: Vec<u8>,
}

impl Message for Sign {
    const LIMIT: usize = 4096;
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromKeyd {
    /// All of this listener's, in the config's order: at once, and whenever they change. There are
    /// none until ACME has issued the first.
    Certificates(Vec<Certificate>),
    /// Absent if the key is gone, or the message is not a part of a server's handshake.
    Signature(u64, Option<Vec<u8>>),
}

impl Message for FromKeyd {
    const LIMIT: usize = MAX_FRAME;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Certificate {
    pub key: KeyId,
    /// The schemes that the key can sign with, the best first.
    pub schemes: Vec<u16>,
    /// Its DNS names, in lower case. One may begin with `*.`.
    pub names: Vec<String>,
    /// In DER, the site's own first.
    pub chain: Vec<Vec<u8>>,
    /// It answers ACME's TLS-ALPN-01 challenge, and is only for clients that offer `acme-tls/1`.
    pub is_challenge: bool,
}
