//! What services and proxies are told about the site's identity tokens.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::database::{Field, Kind};

/// The most bytes in a token. With its name and attributes, it still fits a browser's cookie.
pub const MAX_TOKEN: usize = 3072;

/// The most claims that a site declares, and the most public keys that it accepts.
pub const MAX_CLAIMS: usize = 16;
pub const MAX_KEYS: usize = 8;

/// The types that a user or a claim can have.
pub const CLAIM_KINDS: [Kind; 4] = [Kind::I64, Kind::Text, Kind::Uuid, Kind::Bool];

/// What SQL can name after `:current_` without declaring it: the user, the token's own random
/// UUID, and the timestamp of its signing.
pub const USER: &str = "user";
pub const TOKEN_ID: &str = "token_id";
pub const ISSUED_AT: &str = "issued_at";

/// It holds nothing secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IdentitySettings {
    /// Ed25519 keys. A token that any of them signed is accepted.
    pub public_keys: Vec<[u8; 32]>,
    pub user: Kind,
    /// By name. A token must have each, unless it is nullable.
    pub claims: Vec<Field>,
    /// How long a new token lasts.
    pub lifetime: Duration,
    pub cookie: String,
    /// Whether the cookie is marked `Secure`.
    pub is_cookie_secure: bool,
}
