//! One certificate from an ACME server: its key, its request, and its files.
//!
//! docs/acme.md has the files' names and contents. Every later release must find and read them.

use std::collections::BTreeSet;
use std::time::SystemTime;

use casemate_home::{Home, Mistake, SECRET};
use casemate_wire::acme::Wanted;
use humantime::format_rfc3339_seconds as date;
use rcgen::{CertificateParams, DistinguishedName};
use ring::digest::{Context, SHA256};

use crate::credential::Credential;
use crate::key::kept_key;
use crate::lifetime::Lifetime;
use crate::sections;

const PREFIX: &str = "acme-";

pub(crate) struct Issued {
    pub id: String,
    pub names: BTreeSet<String>,
    issuer: String,
    /// That of the one in its own file.
    stored: Option<Lifetime>,
    /// That one, or until there is one, earlier certificates for some of the names.
    pub serving: Vec<Credential>,
    /// What was last said of its file, so that it is said once.
    complaint: Option<Mistake>,
}

impl Issued {
    pub(crate) fn new(names: &[String], issuer: &str) -> Self {
        let names: BTreeSet<_> = names.iter().map(|it| it.to_ascii_lowercase()).collect();
        let mut hash = Context::new(&SHA256);
        for line in std::iter::once(issuer).chain(names.iter().map(String::as_str)) {
            hash.update(line.as_bytes());
            hash.update(b"\n");
        }
        let label = names.first().map_or("", String::as_str).chars();
        let label: String = (label.filter(|c| c.is_ascii_alphanumeric() || ".-".contains(*c)))
            .take(64)
            .collect();
        Self {
            id: format!("{label}-{}", hex::encode(&hash.finish().as_ref()[..8])),
            names,
            issuer: issuer.to_owned(),
            stored: None,
            serving: Vec::new(),
            complaint: None,
        }
    }

    fn file(&self, extension: &str) -> String {
        format!("{PREFIX}{}.{extension}", self.id)
    }

    pub(crate) fn wanted(&self) -> Wanted {
        Wanted {
            id: self.id.clone(),
            names: self.names.iter().cloned().collect(),
            issuer: self.issuer.clone(),
            due: self.due(),
            expires: self.stored.map(|it| it.until),
        }
    }

    pub(crate) fn due(&self) -> SystemTime {
        (self.stored).map_or(SystemTime::UNIX_EPOCH, Lifetime::renewal)
    }

    /// Takes up what is in the home now. If nothing there will do, what it has serves on.
    pub(crate) fn refresh(&mut self, home: &Home, now: SystemTime) {
        let file = self.file("pem");
        let found = load(home, &file);
        let complaint = found.as_ref().err().cloned();
        if let Some(mistake) = complaint.as_ref().filter(|_| complaint != self.complaint) {
            let cause = &mistake.cause;
            tracing::warn!("cannot use {file}, so a new certificate will be ordered: {cause}");
        }
        self.complaint = complaint;
        let own = (found.ok().flatten()).filter(|it| self.is_covered_by(it));
        self.stored = own.as_ref().map(|it| it.lifetime);
        let mut serving = match self.stored {
            Some(lifetime) if lifetime.is_current(now) => Vec::new(),
            _ => self.stand_ins(home, now),
        };
        serving.extend(own);
        if !serving.is_empty() {
            self.serving = serving;
        }
    }

    fn is_covered_by(&self, credential: &Credential) -> bool {
        credential
            .public
            .names
            .iter()
            .cloned()
            .collect::<BTreeSet<_>>()
            == self.names
    }

    /// For each name, the latest stored certificate that has it.
    fn stand_ins(&self, home: &Home, now: SystemTime) -> Vec<Credential> {
        let mut all: Vec<_> = (home.list())
            .filter(|(name, _)| name.starts_with(PREFIX) && name.ends_with(".pem"))
            .filter_map(|(name, written)| Some((written, load(home, &name).ok()??)))
            .filter(|(_, it)| it.lifetime.is_current(now))
            .collect();
        all.sort_by_key(|(written, it)| std::cmp::Reverse((it.lifetime.from, *written)));
        let mut lacking = self.names.clone();
        let useful = all.into_iter().filter_map(|(_, mut credential)| {
            credential.public.names.retain(|name| lacking.remove(name));
            (!credential.public.names.is_empty()).then_some(credential)
        });
        useful.collect()
    }

    /// In DER. Its key is written first, so no certificate is issued that could not be kept.
    pub(crate) fn request(&self, home: &Home) -> Result<Vec<u8>, Mistake> {
        let key = kept_key(home, &self.file("key"))?;
        let request = CertificateParams::new(self.wanted().names).and_then(|mut params| {
            params.distinguished_name = DistinguishedName::new();
            params.serialize_request(&key)
        });
        let request = request.map_err(|error| {
            let cause = format!("cannot make a signing request: {error}");
            Mistake::new(cause, "check the names in `acme`")
        })?;
        Ok(request.der().to_vec())
    }

    /// Whether this chain is the one in its file.
    pub(crate) fn has(&self, chain: &str) -> bool {
        let own = self.serving.last().filter(|_| self.stored.is_some());
        own.is_some_and(|own| {
            sections::certificates(chain.as_bytes()).is_ok_and(|it| it == own.public.chain)
        })
    }

    pub(crate) fn store(&self, home: &Home, chain: &str, now: SystemTime) -> Result<(), Mistake> {
        let unfit = |cause: &str| {
            let cause = format!("the issued certificate cannot be used: {cause}");
            Mistake::new(
                cause,
                "check `directory` under [acme], and the host's clock",
            )
        };
        let key = kept_key(home, &self.file("key"))?.serialize_pem();
        let new = Credential::read(chain.as_bytes(), key.as_bytes());
        let new = new.map_err(|mistake| unfit(&mistake.cause))?;
        if !self.is_covered_by(&new) {
            return Err(unfit("its names are not those in `acme`"));
        }
        if !new.lifetime.is_current(now) {
            let [from, until] = [new.lifetime.from, new.lifetime.until].map(date);
            return Err(unfit(&format!("it is valid from {from} to {until}")));
        }
        // Written anew, so that nothing else in acmed's text reaches the file.
        let text = key + &sections::write_certificates(&new.public.chain);
        home.write(&self.file("pem"), &text, SECRET)?;
        home.remove(&self.file("key"));
        Ok(())
    }
}

fn load(home: &Home, file: &str) -> Result<Option<Credential>, Mistake> {
    let text = home.read(file)?;
    text.map(|text| Credential::read(&text, &text)).transpose()
}

/// Removes what is long out of use: expired certificates, and keys of orders that were given up.
pub(crate) fn sweep(home: &Home, is_wanted: impl Fn(&str) -> bool, now: SystemTime) {
    home.sweep(now, |name, written| {
        match name.strip_prefix(PREFIX)?.rsplit_once('.')? {
            (id, _) if is_wanted(id) => None,
            (_, "pem") => Some(load(home, name).ok()??.lifetime.until),
            (_, "key") => Some(written),
            _ => None,
        }
    });
}
