//! What one listener's dispatchers are told, and the keys that they may use.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use casemate_wire::keys::{Certificate, KeyId, Sign};
use rustls::sign::SigningKey;

use crate::credential::Credential;
use crate::handshake;

/// How long a key stays good after its certificate is replaced, for handshakes that have begun.
const GRACE: Duration = Duration::from_secs(120);
/// The most such keys.
const MAX_REPLACED: usize = 64;

#[derive(Default)]
pub(crate) struct Listener {
    pub certificates: Vec<Certificate>,
    keys: BTreeMap<KeyId, Arc<dyn SigningKey>>,
    /// Of those keys, the ones that no certificate has, and since when. The oldest first.
    replaced: Vec<(KeyId, SystemTime)>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Unsigned {
    /// It has no such key, or the key has no such scheme.
    NoKey,
    NotAHandshake,
}

impl Listener {
    pub(crate) fn offer(&mut self, credentials: &[&Credential], now: SystemTime) {
        let is_offered = |id: KeyId| credentials.iter().any(|it| it.public.key == id);
        let earlier = self.certificates.iter().map(|it| (it.key, now));
        self.replaced.extend(earlier);
        self.replaced.retain(|&(id, since)| {
            !is_offered(id) && now.duration_since(since).is_ok_and(|age| age < GRACE)
        });
        // Challenges share a key.
        self.replaced.dedup();
        (self.replaced).drain(..self.replaced.len().saturating_sub(MAX_REPLACED));
        (self.keys).retain(|id, _| self.replaced.iter().any(|(kept, _)| kept == id));
        (self.keys).extend(credentials.iter().map(|it| (it.public.key, it.key.clone())));
        self.certificates = credentials.iter().map(|it| it.public.clone()).collect();
    }

    pub(crate) fn sign(&self, request: &Sign) -> Result<Vec<u8>, Unsigned> {
        let scheme = request.scheme.into();
        if !handshake::is_a_servers(scheme, &request.message) {
            return Err(Unsigned::NotAHandshake);
        }
        let signer = (self.keys.get(&request.key)).and_then(|key| key.choose_scheme(&[scheme]));
        (signer.and_then(|signer| signer.sign(&request.message).ok())).ok_or(Unsigned::NoKey)
    }
}
