//! Keys that are in keyd. rustls signs synchronously, so a thread waits while the event loop asks.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::{self, ThreadId};
use std::time::Duration;

use casemate_wire::keys::{KeyId, MAX_SIGNING, Sign};
use casemate_wire::{Message, Sender, Violation, Writer};
use rustls::sign::{Signer, SigningKey};
use rustls::{Error, SignatureAlgorithm, SignatureScheme};

/// How long a thread waits for one signature.
const MAX_WAIT: Duration = Duration::from_secs(5);

/// The requests on one channel to keyd.
pub(super) struct Requests {
    event_loop: ThreadId,
    /// Absent once the channel has ended.
    open: Mutex<Option<Open>>,
}

struct Open {
    sender: Sender<Sign>,
    next_number: u64,
    /// One stays here after its thread has given up, because keyd still counts it.
    unanswered: HashMap<u64, mpsc::Sender<Option<Vec<u8>>>>,
}

impl Requests {
    pub(super) fn new(writer: Writer<Sign>) -> Arc<Self> {
        Arc::new(Self {
            event_loop: thread::current().id(),
            open: Mutex::new(Some(Open {
                sender: writer.share(2 * MAX_SIGNING * Sign::LIMIT),
                next_number: 0,
                unanswered: HashMap::new(),
            })),
        })
    }

    fn ask(&self, key: KeyId, scheme: SignatureScheme, message: &[u8]) -> Option<Vec<u8>> {
        // It would be waiting for itself.
        if thread::current().id() == self.event_loop {
            return None;
        }
        let (reply, answer) = mpsc::channel();
        {
            let mut open = self.lock();
            let open = (open.as_mut()).filter(|open| open.unanswered.len() < MAX_SIGNING)?;
            open.next_number += 1;
            open.unanswered.insert(open.next_number, reply);
            // If keyd has gone, the event loop is about to learn it, and ends the wait.
            let _ = open.sender.send(&Sign {
                number: open.next_number,
                key,
                scheme: scheme.into(),
                message: message.to_vec(),
            });
        }
        answer.recv_timeout(MAX_WAIT).ok()?
    }

    pub(super) fn answer(&self, number: u64, signature: Option<Vec<u8>>) -> Result<(), Violation> {
        let reply = (self.lock().as_mut()).and_then(|open| open.unanswered.remove(&number));
        let reply = reply.ok_or(Violation::Rule(
            "it sent a signature that was not asked for",
        ))?;
        let _ = reply.send(signature);
        Ok(())
    }

    pub(super) fn are_answered(&self) -> bool {
        (self.lock().as_ref()).is_none_or(|open| open.unanswered.is_empty())
    }

    /// Fails all that wait, and all that come later.
    pub(super) fn close(&self) {
        self.lock().take();
    }

    fn lock(&self) -> MutexGuard<'_, Option<Open>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Requests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Requests")
    }
}

#[derive(Debug)]
pub(super) struct RemoteKey {
    pub requests: Arc<Requests>,
    pub id: KeyId,
    /// The best first.
    pub schemes: Vec<SignatureScheme>,
}

impl SigningKey for RemoteKey {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        let scheme = *self.schemes.iter().find(|ours| offered.contains(ours))?;
        Some(Box::new(RemoteSigner {
            requests: self.requests.clone(),
            key: self.id,
            scheme,
        }))
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        use SignatureScheme::*;
        match self.schemes.first() {
            Some(ECDSA_NISTP256_SHA256 | ECDSA_NISTP384_SHA384 | ECDSA_NISTP521_SHA512) => {
                SignatureAlgorithm::ECDSA
            }
            Some(ED25519) => SignatureAlgorithm::ED25519,
            _ => SignatureAlgorithm::RSA,
        }
    }
}

#[derive(Debug)]
struct RemoteSigner {
    requests: Arc<Requests>,
    key: KeyId,
    scheme: SignatureScheme,
}

impl Signer for RemoteSigner {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        let signature = self.requests.ask(self.key, self.scheme, message);
        signature.ok_or_else(|| Error::General("keyd gave no signature".into()))
    }

    fn scheme(&self) -> SignatureScheme {
        self.scheme
    }
}
