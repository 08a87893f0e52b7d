//! Signed identity tokens, and their keys.
//!
//! The issuing service signs, and services and proxies verify. Nothing here reads a clock or a
//! file, and no error or `Debug` holds a token, a private key or a claim's value.
//!
//! - `keys`: Ed25519 keys, and their text.
//! - `format`: what a token is made of. Browsers keep tokens across releases, so it never changes.
//! - `sign` and `verify`: the two directions.
#![forbid(unsafe_code)]

mod format;
mod keys;
mod sign;
mod verify;

pub use keys::{KeyError, SigningKey, parse_public_key, public_key_text};
pub use sign::SignError;
pub use verify::{Claims, Verifier};
