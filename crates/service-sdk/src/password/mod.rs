//! Hash and check passwords, without holding up the service's other requests.
//!
//! ```
//! use casemate::password;
//!
//! # async fn example(typed: &str) -> casemate::Result<()> {
//! // At sign-up, store this text.
//! let stored = password::hash(typed).await?;
//! // At sign-in, give `None` if there is no such account.
//! assert!(password::verify(typed, Some(&stored)).await?);
//! # Ok(())
//! # }
//! ```
//!
//! A hash is Argon2id with 19 MiB, two passes and one lane, as a PHC string. Passwords are
//! compared in Unicode's NFKC, so it does not matter how a keyboard composes `é`.
//!
//! A process works on one password for each core, and on 4 at most. For each of those, 64 more
//! may wait.
//!
//! | Error | A handler's `?` answers |
//! |---|---|
//! | The password is over 1,024 bytes | 400 |
//! | Too many passwords are waiting | 503 |
//! | The stored hash is not Argon2, or needs over 256 MiB, or over 1 GiB in all its passes | 500 |

#[cfg(test)]
mod tests;
mod turns;

use std::hint::black_box;
use std::sync::LazyLock;

use argon2::password_hash::Error as HashError;
use argon2::{Algorithm, Argon2, Params, PasswordHash, PasswordHasher, PasswordVerifier, Version};
use axum::http::StatusCode;
use unicode_normalization::UnicodeNormalization;

use crate::{Error, Result};
use turns::Turns;

const MAX_PASSWORD: usize = 1024;

/// OWASP's. They are spelled out so that a new release of `argon2` cannot change them.
const MEMORY_KIB: u32 = 19 * 1024;
const PASSES: u32 = 2;
const LANES: u32 = 1;

/// A stored hash names its own cost. These are above what other libraries use by default.
const MAX_MEMORY_KIB: u64 = 256 * 1024;
const MAX_WORK_KIB: u64 = 4 * MAX_MEMORY_KIB;

const MAX_AT_ONCE: usize = 4;
/// A few seconds' work for one thread.
const WAITING_FOR_EACH: usize = 64;

static TURNS: LazyLock<Turns> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let at_once = cores.min(MAX_AT_ONCE);
    Turns::new(at_once, at_once * WAITING_FOR_EACH)
});

/// The text to store for `password`. It has a new random salt, so it differs each time.
///
/// # Errors
///
/// If the password is too long, or too many are waiting.
pub async fn hash(password: &str) -> Result<String> {
    let password = bounded(password)?;
    let work = move || hasher().hash_password(normal(&password).as_bytes());
    let hash = TURNS.run(work).await?.map_err(PasswordError::Failed)?;
    Ok(hash.to_string())
}

/// Whether `password` is the one that `hash` was made from.
///
/// Give `None` when there is no such account. That takes the same work and gives `false`, so the
/// time of the answer does not tell who has an account.
///
/// # Errors
///
/// If the password is too long, too many are waiting, or `hash` cannot be used. A wrong password
/// is not an error.
pub async fn verify(password: &str, hash: Option<&str>) -> Result<bool> {
    let password = bounded(password)?;
    let stored = hash.map(parse).transpose()?;
    let work = move || {
        let normal = normal(&password);
        // Another program may have made the hash, from the password as it was typed.
        Ok(matches(&normal, stored.as_ref())?
            || (normal != password && matches(&password, stored.as_ref())?))
    };
    Ok(TURNS.run(work).await?.map_err(PasswordError::Failed)?)
}

fn bounded(password: &str) -> Result<String> {
    if password.len() > MAX_PASSWORD {
        let message = format!("The password is too long: the limit is {MAX_PASSWORD} bytes.\n");
        return Err(Error::new(StatusCode::BAD_REQUEST, message));
    }
    Ok(password.to_owned())
}

fn normal(password: &str) -> String {
    password.nfkc().collect()
}

fn hasher() -> Argon2<'static> {
    let params = Params::new(MEMORY_KIB, PASSES, LANES, None).expect("they are in range");
    Argon2::new(Algorithm::Argon2id, Version::V0x13, params)
}

fn matches(password: &str, stored: Option<&PasswordHash>) -> Result<bool, HashError> {
    let Some(stored) = stored else {
        black_box(hasher().hash_password_with_salt(password.as_bytes(), &[0; 16])?);
        return Ok(false);
    };
    match hasher().verify_password(password.as_bytes(), stored) {
        Ok(()) => Ok(true),
        Err(HashError::PasswordInvalid) => Ok(false),
        Err(error) => Err(error),
    }
}

fn parse(text: &str) -> Result<PasswordHash, PasswordError> {
    // A `CHAR` column pads it with spaces.
    let hash = PasswordHash::new(text.trim()).map_err(|_| PasswordError::NotArgon2)?;
    let is_argon2 = Algorithm::try_from(hash.algorithm.as_str()).is_ok()
        && hash.version.is_none_or(|it| Version::try_from(it).is_ok())
        && hash.hash.is_some();
    let params = Params::try_from(&hash).ok().filter(|_| is_argon2);
    let params = params.ok_or(PasswordError::NotArgon2)?;
    let (memory, passes) = (u64::from(params.m_cost()), u64::from(params.t_cost()));
    if memory > MAX_MEMORY_KIB || memory * passes > MAX_WORK_KIB {
        return Err(PasswordError::TooCostly { memory, passes });
    }
    Ok(hash)
}

/// None shows the stored text, which may be a password that was stored by mistake.
#[derive(Debug, thiserror::Error)]
enum PasswordError {
    #[error(
        "the stored password hash is not a whole Argon2 hash, such as `$argon2id$v=19$...`\n\
         help: store all that `password::hash` gives, and pass `None` for an account with no \
         password; check another kind of hash with its own crate, then replace it"
    )]
    NotArgon2,
    #[error(
        "the stored password hash is too costly to check: m={memory}, t={passes}\n\
         help: `m` may be up to {MAX_MEMORY_KIB}, and `m` times `t` up to {MAX_WORK_KIB}; reset \
         this account's password"
    )]
    TooCostly { memory: u64, passes: u64 },
    #[error("cannot hash a password: {0}")]
    Failed(HashError),
}
