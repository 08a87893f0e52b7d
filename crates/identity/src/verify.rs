//! Checks a token, which anyone may have written.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use casemate_wire::database::{BadIdentity, Field, Kind, Value};
use casemate_wire::identity::{ISSUED_AT, IdentitySettings, MAX_TOKEN, TOKEN_ID, USER};
use ed25519_dalek::{Signature, VerifyingKey};

use crate::format::{Payload, header, read_claim, read_user};
use crate::keys::sound;

#[derive(Clone, Debug)]
pub struct Verifier {
    /// Each with the header of its tokens.
    keys: Vec<(String, VerifyingKey)>,
    user: Kind,
    claims: Vec<Field>,
}

/// What a valid token says.
#[derive(Clone, PartialEq)]
pub struct Claims {
    pub user: Value,
    /// As the settings order them.
    pub claims: Vec<Value>,
    pub id: [u8; 16],
    pub issued_at: SystemTime,
    /// The first moment at which it is refused.
    pub expires_at: SystemTime,
}

impl Verifier {
    /// A weak key among the settings' accepts nothing.
    pub fn new(settings: &IdentitySettings) -> Self {
        let keys = settings.public_keys.iter();
        let keys = keys.filter_map(|key| Some((header(key), sound(key)?)));
        Self {
            keys: keys.collect(),
            user: settings.user,
            claims: settings.claims.clone(),
        }
    }

    /// Costs at most one check of a signature. It knows nothing of revocation.
    ///
    /// A token from the future is accepted: only the issuer can make one, and its clock may be
    /// ahead of this host's.
    pub fn verify(&self, token: &str, now: SystemTime) -> Result<Claims, BadIdentity> {
        let payload = self.signed_payload(token);
        match payload.and_then(|payload| self.read(payload)) {
            None => Err(BadIdentity::Invalid),
            Some(claims) if now >= claims.expires_at => Err(BadIdentity::Expired),
            Some(claims) => Ok(claims),
        }
    }

    /// The middle of the token, not yet decoded, if an accepted key signed it.
    fn signed_payload<'a>(&self, token: &'a str) -> Option<&'a str> {
        if token.len() > MAX_TOKEN {
            return None;
        }
        let (signed, signature) = token.rsplit_once('.')?;
        let (header, payload) = signed.split_once('.')?;
        let (_, key) = self.keys.iter().find(|(known, _)| known == header)?;
        // The decoder and the strict check each allow one spelling, so a token has only one.
        let signature = Signature::from_slice(&URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
        key.verify_strict(signed.as_bytes(), &signature).ok()?;
        Some(payload)
    }

    fn read(&self, payload: &str) -> Option<Claims> {
        let payload = URL_SAFE_NO_PAD.decode(payload).ok()?;
        let mut payload: Payload = serde_json::from_slice(&payload).ok()?;
        if payload.sub_type != self.user.to_string() {
            return None;
        }
        let claim = |field: &Field| match payload.claims.remove(&field.name) {
            None | Some(serde_json::Value::Null) => field.ty.nullable.then_some(Value::Null),
            Some(json) => read_claim(field.ty.kind, json),
        };
        Some(Claims {
            claims: self.claims.iter().map(claim).collect::<Option<_>>()?,
            user: read_user(self.user, payload.sub)?,
            id: payload.jti.into_bytes(),
            issued_at: UNIX_EPOCH.checked_add(Duration::from_micros(payload.iat_us))?,
            expires_at: UNIX_EPOCH.checked_add(Duration::from_secs(payload.exp))?,
        })
    }
}

impl Claims {
    /// The value of `:current_NAME`, under the settings that verified the token.
    pub fn get(&self, settings: &IdentitySettings, name: &str) -> Option<Value> {
        match name {
            USER => Some(self.user.clone()),
            TOKEN_ID => Some(Value::Uuid(self.id)),
            ISSUED_AT => {
                let micros = self.issued_at.duration_since(UNIX_EPOCH).ok()?.as_micros();
                Some(Value::Timestamp(micros.try_into().ok()?))
            }
            _ => {
                let place = settings.claims.iter().position(|c| c.name == name)?;
                self.claims.get(place).cloned()
            }
        }
    }
}

/// The user and the claims can be personal.
impl fmt::Debug for Claims {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Claims")
            .field("issued_at", &self.issued_at)
            .field("expires_at", &self.expires_at)
            .finish_non_exhaustive()
    }
}
