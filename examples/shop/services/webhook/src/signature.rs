//! The provider's signature: HMAC-SHA256 of the time, a dot and the body, in hex.

use casemate::axum::http::{HeaderMap, StatusCode};
use casemate::types::Timestamp;
use casemate::{Error, Result};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

/// How long a copy of a request stays good, and so how far apart the two clocks may be.
const TOLERANCE_SECONDS: u64 = 300;

pub(crate) fn verify(key: &str, headers: &HeaderMap, body: &[u8], now: Timestamp) -> Result<()> {
    let refuse = |why| Error::new(StatusCode::BAD_REQUEST, why);
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let time = header("payment-timestamp");
    let signature = header("payment-signature").and_then(|text| hex::decode(text).ok());
    let (Some(time), Some(signature)) = (time, signature) else {
        return Err(refuse("The signature is missing or malformed"));
    };

    let mut mac = Hmac::<Sha256>::new_from_slice(key.as_bytes())?;
    mac.update(time.as_bytes());
    mac.update(b".");
    mac.update(body);
    // This takes constant time. With `==`, the time would tell how much of a guess was right.
    if mac.verify_slice(&signature).is_err() {
        return Err(refuse("The signature is wrong"));
    }

    match time.parse::<i64>() {
        Ok(time) if time.abs_diff(now.as_second()) <= TOLERANCE_SECONDS => Ok(()),
        _ => Err(refuse("The timestamp is too far from now")),
    }
}
