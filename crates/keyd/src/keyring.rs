//! All the site's certificates, and which listener has each. It is given the time.

use std::collections::BTreeMap;
use std::time::SystemTime;

use casemate_home::{Home, Mistake};
use casemate_wire::acme::{Challenge, Wanted};
use rcgen::{CertificateParams, CustomExtension, KeyPair};

use crate::configured::Configured;
use crate::credential::Credential;
use crate::issued::{self, Issued};
use crate::key::new_key;
use crate::listener::Listener;
use crate::{Settings, Source, local};

enum Slot {
    Configured(Box<Credential>),
    /// By its id. Listeners with the same names share one.
    Issued(String),
    Local,
}

pub(crate) struct Keyring {
    home: Home,
    listeners: BTreeMap<String, (Vec<Slot>, Listener)>,
    local: Option<Credential>,
    issued: BTreeMap<String, Issued>,
    /// By name.
    challenges: BTreeMap<String, Credential>,
    /// For all challenges. No client trusts it, and it is never stored.
    challenge_key: KeyPair,
}

impl Keyring {
    pub(crate) fn open(
        settings: &Settings,
        configured: &[Configured],
        home: Home,
        now: SystemTime,
    ) -> Result<Self, Mistake> {
        let (mut listeners, mut issued, mut local) = (BTreeMap::new(), BTreeMap::new(), None);
        let mut configured = configured.iter();
        for keys in &settings.listeners {
            let mut slots = Vec::new();
            for source in &keys.sources {
                slots.push(match source {
                    Source::Files { .. } => {
                        let read = configured.next().expect("each was read, in this order");
                        Slot::Configured(read.credential.clone().into())
                    }
                    Source::Acme { names, issuer } => {
                        let new = Issued::new(names, issuer);
                        let slot = Slot::Issued(new.id.clone());
                        issued.insert(new.id.clone(), new);
                        slot
                    }
                    Source::Local => {
                        local = Some(local::credential(&home, now)?);
                        Slot::Local
                    }
                });
            }
            listeners.insert(keys.name.clone(), (slots, Listener::default()));
        }
        issued::sweep(&home, |id| issued.contains_key(id), now);
        let mut keyring = Self {
            home,
            listeners,
            local,
            issued,
            challenges: BTreeMap::new(),
            challenge_key: new_key(),
        };
        keyring.refresh(now);
        Ok(keyring)
    }

    pub(crate) fn listener(&self, name: &str) -> Option<&Listener> {
        self.listeners.get(name).map(|(_, listener)| listener)
    }

    /// Takes up what another keyd has stored.
    pub(crate) fn refresh(&mut self, now: SystemTime) {
        (self.issued.values_mut()).for_each(|issued| issued.refresh(&self.home, now));
        self.offer(now);
    }

    pub(crate) fn renew_local(&mut self, now: SystemTime) -> Result<(), Mistake> {
        if self.local.is_some() {
            self.local = Some(local::credential(&self.home, now)?);
            self.offer(now);
        }
        Ok(())
    }

    fn offer(&mut self, now: SystemTime) {
        for (slots, listener) in self.listeners.values_mut() {
            let mut offered = Vec::new();
            for slot in slots.iter() {
                match slot {
                    Slot::Configured(credential) => offered.push(&**credential),
                    Slot::Issued(id) => offered.extend(&self.issued[id].serving),
                    Slot::Local => offered.extend(&self.local),
                }
            }
            let challenges = self.challenges.iter();
            let own = challenges.filter(|(name, _)| has_name(slots, &self.issued, name));
            offered.extend(own.map(|(_, credential)| credential));
            listener.offer(&offered, now);
        }
    }
}

/// What acmed asks for.
impl Keyring {
    pub(crate) fn wanted(&self) -> Vec<Wanted> {
        self.issued.values().map(Issued::wanted).collect()
    }

    /// Between renewals, acmed can neither prove a name nor replace a certificate.
    fn due(&self, id: &str, now: SystemTime) -> Result<&Issued, Mistake> {
        let due = self.issued.get(id).filter(|issued| issued.due() <= now);
        due.ok_or_else(|| {
            Mistake::new(
                "keyd does not want that certificate now",
                "nothing is needed if the site was reloaded during the order",
            )
        })
    }

    pub(crate) fn request(&self, id: &str, now: SystemTime) -> Result<Vec<u8>, Mistake> {
        self.due(id, now)?.request(&self.home)
    }

    /// Tells the listeners that the ACME server could reach by the certificate's names.
    pub(crate) fn put_up(
        &mut self,
        id: &str,
        challenges: &[Challenge],
        now: SystemTime,
    ) -> Result<Vec<String>, Mistake> {
        let names = &self.due(id, now)?.names;
        if challenges.len() > names.len() || !challenges.iter().all(|it| names.contains(&it.name)) {
            return Err(Mistake::new(
                "the ACME server set a challenge for a name that is not in `acme`",
                "check `directory` under [acme]",
            ));
        }
        let is_reached = |slots| names.iter().any(|it| has_name(slots, &self.issued, it));
        let reached = (self.listeners.iter()).filter(|(_, (slots, _))| is_reached(slots));
        let reached = reached.map(|(name, _)| name.clone()).collect();
        self.challenges = (challenges.iter())
            .map(|it| Ok((it.name.clone(), proof(it, &self.challenge_key)?)))
            .collect::<Result<_, Mistake>>()?;
        self.offer(now);
        Ok(reached)
    }

    pub(crate) fn take_down(&mut self, now: SystemTime) {
        self.challenges.clear();
        self.offer(now);
    }

    pub(crate) fn store(&mut self, id: &str, chain: &str, now: SystemTime) -> Result<(), Mistake> {
        self.refresh(now);
        // The keyd before this one may have stored it, and gone before it answered.
        if !self.issued.get(id).is_some_and(|issued| issued.has(chain)) {
            self.due(id, now)?.store(&self.home, chain, now)?;
            self.refresh(now);
        }
        Ok(())
    }
}

fn has_name(slots: &[Slot], issued: &BTreeMap<String, Issued>, name: &str) -> bool {
    (slots.iter()).any(|slot| matches!(slot, Slot::Issued(id) if issued[id].names.contains(name)))
}

/// The certificate of RFC 8737, section 3.
fn proof(challenge: &Challenge, key: &KeyPair) -> Result<Credential, Mistake> {
    let made = CertificateParams::new([challenge.name.clone()]).and_then(|mut params| {
        params.custom_extensions = vec![CustomExtension::new_acme_identifier(&challenge.digest)];
        params.self_signed(key)
    });
    let made = made.map_err(|error| {
        let cause = format!("cannot make a challenge's certificate: {error}");
        Mistake::new(cause, "check the names in `acme`")
    })?;
    let mut proof = Credential::read(made.pem().as_bytes(), key.serialize_pem().as_bytes())?;
    proof.public.is_challenge = true;
    Ok(proof)
}
