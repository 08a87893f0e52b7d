//! A token is a JWT (RFC 7519) that is signed with Ed25519 (RFC 8037).
//!
//! Each key has exactly one header, which is compared and never parsed, so a token cannot choose an
//! algorithm. Another version of the format would be another header.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use casemate_wire::database::{Kind, Value};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use uuid::Uuid;

/// How much of a public key is its id.
const KEY_ID: usize = 9;

/// The first part of every token that this key signs.
pub(crate) fn header(public_key: &[u8; 32]) -> String {
    let id = URL_SAFE_NO_PAD.encode(&public_key[..KEY_ID]);
    URL_SAFE_NO_PAD.encode(format!(
        r#"{{"alg":"EdDSA","typ":"JWT","kid":"{id}","v":1}}"#
    ))
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Payload {
    /// The user, as text whatever its type, because the standard says so.
    pub sub: String,
    /// So that the user named "7" does not become user number 7 when the config changes.
    pub sub_type: String,
    pub jti: Uuid,
    /// Seconds from 1970, for other readers of JWTs.
    pub iat: u64,
    /// The same in microseconds, so that it can be told from a password's change in that second.
    pub iat_us: u64,
    pub exp: u64,
    /// Apart from the rest, so that a site can give a claim any name.
    pub claims: BTreeMap<String, Json>,
}

pub(crate) fn write_user(user: &Value) -> Option<String> {
    Some(match write_claim(user)? {
        Json::String(text) => text,
        other => other.to_string(),
    })
}

pub(crate) fn read_user(kind: Kind, text: String) -> Option<Value> {
    match kind {
        Kind::I64 => text.parse().ok().map(Value::I64),
        Kind::Bool => text.parse().ok().map(Value::Bool),
        _ => read_claim(kind, Json::String(text)),
    }
}

pub(crate) fn write_claim(value: &Value) -> Option<Json> {
    Some(match value {
        Value::I64(number) => (*number).into(),
        Value::Bool(truth) => (*truth).into(),
        Value::Text(text) => text.as_str().into(),
        Value::Uuid(bytes) => Uuid::from_bytes(*bytes).to_string().into(),
        _ => return None,
    })
}

pub(crate) fn read_claim(kind: Kind, json: Json) -> Option<Value> {
    Some(match (kind, json) {
        (Kind::I64, Json::Number(number)) => Value::I64(number.as_i64()?),
        (Kind::Bool, Json::Bool(truth)) => Value::Bool(truth),
        (Kind::Text, Json::String(text)) => Value::Text(text),
        (Kind::Uuid, Json::String(text)) => Value::Uuid(Uuid::try_parse(&text).ok()?.into_bytes()),
        _ => return None,
    })
}
