//! Makes a token.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use casemate_wire::database::{Kind, Type, Value};
use casemate_wire::identity::{IdentitySettings, MAX_TOKEN};
use ed25519_dalek::Signer;

use crate::SigningKey;
use crate::format::{Payload, header, write_claim, write_user};

/// Why no token was made. No verifier would have accepted it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SignError {
    #[error(
        "the user is not of the declared type, `{0}`\n\
         help: pass one that is, or change `user` under [identity]"
    )]
    UserType(Kind),
    #[error(
        "the claim {0:?} is not declared\n\
         help: add it to `claims` under [identity]"
    )]
    Undeclared(String),
    #[error("the claim `{0}` is given twice\nhelp: give it once")]
    Repeated(String),
    #[error(
        "the claim `{0}` has no value\n\
         help: give it one, or declare it as \"{1}?\" in `claims` under [identity]"
    )]
    Missing(String, Kind),
    #[error(
        "the claim `{0}` is not of the declared type, `{1}`\n\
         help: pass one that is, or change `claims` under [identity]"
    )]
    ClaimType(String, Type),
    #[error(
        "the token would have {0} bytes, and the limit is {MAX_TOKEN}\n\
         help: keep long text in the database, and not in a claim"
    )]
    TooLong(usize),
    #[error("the clock is before 1970, or far in the future\nhelp: set it")]
    Clock,
    #[error("the kernel gave no random bytes")]
    Random,
}

impl SigningKey {
    /// A token with a new random id, which lasts for the settings' lifetime from `now`.
    pub fn sign(
        &self,
        settings: &IdentitySettings,
        user: &Value,
        claims: &[(String, Value)],
        now: SystemTime,
    ) -> Result<String, SignError> {
        let kind = settings.user;
        let nullable = false;
        let sub = write_user(user).filter(|_| Type { kind, nullable }.admits(user));
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(|_| SignError::Random)?;
        let (issued, expires) = micros(now)
            .zip(now.checked_add(settings.lifetime).and_then(micros))
            .ok_or(SignError::Clock)?;
        let payload = Payload {
            sub: sub.ok_or(SignError::UserType(kind))?,
            sub_type: kind.to_string(),
            jti: uuid::Builder::from_random_bytes(random).into_uuid(),
            iat: issued / 1_000_000,
            iat_us: issued,
            exp: expires.div_ceil(1_000_000),
            claims: declared(settings, claims)?,
        };
        let payload = serde_json::to_vec(&payload).expect("its keys are text");

        let mut token = header(&self.public_key()) + ".";
        URL_SAFE_NO_PAD.encode_string(payload, &mut token);
        let signature = self.0.sign(token.as_bytes());
        token.push('.');
        URL_SAFE_NO_PAD.encode_string(signature.to_bytes(), &mut token);
        match token.len() {
            ..=MAX_TOKEN => Ok(token),
            length => Err(SignError::TooLong(length)),
        }
    }
}

fn micros(time: SystemTime) -> Option<u64> {
    let micros = time.duration_since(UNIX_EPOCH).ok()?.as_micros();
    i64::try_from(micros).ok().map(i64::cast_unsigned)
}

/// The claims that have values, if they are just those that the settings ask for.
fn declared(
    settings: &IdentitySettings,
    claims: &[(String, Value)],
) -> Result<BTreeMap<String, serde_json::Value>, SignError> {
    let mut given = BTreeMap::new();
    for (name, value) in claims {
        if !settings.claims.iter().any(|field| field.name == *name) {
            return Err(SignError::Undeclared(name.clone()));
        }
        if given.insert(name, value).is_some() {
            return Err(SignError::Repeated(name.clone()));
        }
    }
    let mut written = BTreeMap::new();
    for field in &settings.claims {
        let (name, ty) = (field.name.clone(), field.ty);
        match given.get(&name) {
            None | Some(Value::Null) if ty.nullable => {}
            None | Some(Value::Null) => return Err(SignError::Missing(name, ty.kind)),
            Some(value) => match write_claim(value).filter(|_| ty.admits(value)) {
                Some(json) => drop(written.insert(name, json)),
                None => return Err(SignError::ClaimType(name, ty)),
            },
        }
    }
    Ok(written)
}
