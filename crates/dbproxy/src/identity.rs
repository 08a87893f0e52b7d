//! Whose a token is. A signature costs as much to verify as several look-ups, so the answer is kept.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::mem;
use std::rc::Rc;
use std::time::SystemTime;

use casemate_identity::Verifier;
use casemate_wire::database::{BadIdentity, Kind, Value};
use casemate_wire::identity::{ISSUED_AT, IdentitySettings, MAX_TOKEN, TOKEN_ID, USER};
use tokio::time::Instant;

/// The tokens that are kept: between this many and twice as many, and those used last.
const GENERATION: usize = 8192;

/// A token whose signature is good.
pub(crate) struct Identity {
    /// One for each of [`names`].
    pub(crate) values: Vec<Value>,
    expires_at: SystemTime,
    /// Whether the check procedure found it live, and until when that answer holds.
    pub(crate) verdict: Cell<Option<(bool, Instant)>>,
}

pub(crate) struct Identities {
    settings: IdentitySettings,
    verifier: Verifier,
    young: RefCell<HashMap<String, Rc<Identity>>>,
    old: RefCell<HashMap<String, Rc<Identity>>>,
}

/// All that SQL can name after `:current_`.
fn names(settings: &IdentitySettings) -> impl Iterator<Item = (&str, Kind)> {
    let built_in = [
        (USER, settings.user),
        (TOKEN_ID, Kind::Uuid),
        (ISSUED_AT, Kind::Timestamp),
    ];
    built_in.into_iter().chain(
        settings
            .claims
            .iter()
            .map(|claim| (&*claim.name, claim.ty.kind)),
    )
}

/// For each of a procedure's claims, its place in [`Identity::values`], and its type.
pub(crate) fn places(claims: &[String], settings: Option<&IdentitySettings>) -> Vec<(usize, Kind)> {
    let place = |claim: &String| {
        let mut known = settings.into_iter().flat_map(names).enumerate();
        let (place, (_, kind)) = known
            .find(|(_, (name, _))| name == claim)
            .expect("claims have been checked");
        (place, kind)
    };
    claims.iter().map(place).collect()
}

impl Identities {
    pub(crate) fn new(settings: &IdentitySettings) -> Self {
        Self {
            settings: settings.clone(),
            verifier: Verifier::new(settings),
            young: RefCell::default(),
            old: RefCell::default(),
        }
    }

    /// Nothing if the token has yet to be verified.
    pub(crate) fn recall(
        &self,
        token: &str,
        now: SystemTime,
    ) -> Option<Result<Rc<Identity>, BadIdentity>> {
        if token.len() > MAX_TOKEN {
            return Some(Err(BadIdentity::Invalid));
        }
        let young = self.young.borrow().get(token).cloned();
        let identity = young.or_else(|| {
            let identity = self.old.borrow_mut().remove(token)?;
            self.keep(token, &identity);
            Some(identity)
        })?;
        Some(if now < identity.expires_at {
            Ok(identity)
        } else {
            Err(BadIdentity::Expired)
        })
    }

    pub(crate) fn verify(&self, token: &str, now: SystemTime) -> Result<Rc<Identity>, BadIdentity> {
        let claims = self.verifier.verify(token, now)?;
        let values = names(&self.settings).map(|(name, _)| claims.get(&self.settings, name));
        let identity = Rc::new(Identity {
            values: values.collect::<Option<_>>().ok_or(BadIdentity::Invalid)?,
            expires_at: claims.expires_at,
            verdict: Cell::new(None),
        });
        self.keep(token, &identity);
        Ok(identity)
    }

    fn keep(&self, token: &str, identity: &Rc<Identity>) {
        let mut young = self.young.borrow_mut();
        if young.len() == GENERATION {
            self.old.replace(mem::take(&mut young));
        }
        young.insert(token.to_owned(), identity.clone());
    }
}
