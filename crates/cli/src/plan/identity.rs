//! The keys of identity tokens. An issuer's is a secret, or else is kept in the state directory.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use casemate_config::{Issuer, Name};
use casemate_identity::SigningKey;
use casemate_wire::control::SecretBytes;
use casemate_wire::identity::IdentitySettings;
use rustix::fs::{Mode, OFlags};
use rustix::process::geteuid;

use super::secrets::Secrets;
use crate::Result;
use crate::keygen::{MAX_KEY_FILE, write_line};
use crate::site::Site;

/// In the state directory.
const KEY_FILE: &str = "identity.key";

pub(super) struct Keys {
    /// For any member.
    pub public: Option<IdentitySettings>,
    private: Option<(Name, SecretBytes)>,
}

impl Keys {
    /// It creates nothing. For `check`, a key that is yet to be made has a stand-in.
    pub(super) fn read(site: &Site, secrets: &mut Secrets<'_>) -> Result<Self> {
        let (mut public, mut private) = (site.identity.clone(), None);
        if let (Some(settings), Some(issuer)) = (&mut public, issuer(site)) {
            let key = match &issuer.key {
                Some(secret) => secrets.signing_key(secret)?,
                None => kept_key(site, secrets)?.unwrap_or_else(SigningKey::generate),
            };
            settings.public_keys.push(key.public_key());
            settings.public_keys.sort_unstable();
            settings.public_keys.dedup();
            private = Some((issuer.service.clone(), SecretBytes(key.to_bytes().to_vec())));
        }
        Ok(Self { public, private })
    }

    /// Only the issuer has one.
    pub(super) fn private_of(&self, service: &Name) -> Option<SecretBytes> {
        let (issuer, key) = self.private.as_ref()?;
        (issuer == service).then(|| key.clone())
    }
}

fn issuer(site: &Site) -> Option<&Issuer> {
    site.config.identity.as_ref()?.issuer.as_ref()
}

/// For a site that is about to run: makes its key, if the config names none and there is none yet.
pub(crate) fn provide_key(site: &Site) -> Result<()> {
    /// Whether this launcher has had the file.
    static WAS_THERE: AtomicBool = AtomicBool::new(false);

    if issuer(site).is_none_or(|issuer| issuer.key.is_some()) {
        return Ok(());
    }
    let file = casemate_launcher::prepare_state_directory(&site.state_directory)?.join(KEY_FILE);
    let (shown, is_there) = (file.display(), || file.symlink_metadata().is_ok());
    if !is_there() {
        if WAS_THERE.load(Ordering::Relaxed) {
            return Err(format!(
                "the identity key {shown} is gone, and a new one would sign everyone out\n\
                 help: put it back, or run `casemate keygen identity {shown}`"
            )
            .into());
        }
        match write_line(&file, &SigningKey::generate().to_text()) {
            Ok(()) => drop(writeln!(
                io::stderr(),
                "casemate: made a new identity key, {shown}; back it up with the site's data"
            )),
            // Another start came first. The file appears whole, and is never replaced.
            Err(_) if is_there() => {}
            Err(error) => return Err(error),
        }
    }
    WAS_THERE.store(true, Ordering::Relaxed);
    Ok(())
}

fn kept_key(site: &Site, secrets: &mut Secrets<'_>) -> Result<Option<SigningKey>> {
    let file = site.state_directory.join(KEY_FILE);
    let refuse = |error: &dyn std::fmt::Display| {
        format!(
            "cannot use the identity key {}: {error}\n\
             help: it must be a plain file with mode 600 that belongs to the user who runs the \
             site. Restore it; or remove it and start the site anew, which signs everyone out",
            file.display()
        )
    };
    let key = match read_private(&file) {
        Ok(bytes) => SigningKey::parse(&bytes).map_err(|error| refuse(&error))?,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(refuse(&error).into()),
    };
    refuse_copies(site, &key, secrets)?;
    Ok(Some(key))
}

fn read_private(path: &Path) -> io::Result<Vec<u8>> {
    // A reload runs in the launcher, which must never wait for a FIFO's writer.
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = match rustix::fs::open(path, flags, Mode::empty()) {
        Err(rustix::io::Errno::LOOP) => return Err(io::Error::other("it is a link")),
        opened => File::from(opened?),
    };
    let status = file.metadata()?;
    let fault = if !status.is_file() {
        "it is not a plain file"
    } else if status.uid() != geteuid().as_raw() {
        "it belongs to another user"
    } else if status.mode() & 0o077 != 0 {
        "other users may read or change it"
    } else {
        let mut bytes = Vec::new();
        file.take(MAX_KEY_FILE as u64).read_to_end(&mut bytes)?;
        return Ok(bytes);
    };
    Err(io::Error::other(fault))
}

/// A secret could name the kept key's file, or a copy of it.
fn refuse_copies(site: &Site, key: &SigningKey, secrets: &mut Secrets<'_>) -> Result<()> {
    for service in &site.config.services {
        for secret in service.secrets.iter() {
            let other = SigningKey::parse(&secrets.bytes(secret)?.0);
            if other.is_ok_and(|other| other.public_key() == key.public_key()) {
                let (name, list) = (&service.name, service.key_that_grants(secret));
                return Err(format!(
                    "service `{name}` may not read secret `{secret}`: it is the identity key\n\
                     help: remove it from `{list}` under [service.{name}]"
                )
                .into());
            }
        }
    }
    Ok(())
}
