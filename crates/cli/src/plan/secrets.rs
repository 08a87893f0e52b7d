//! Reads the secrets that services are granted. No error here has any part of a value.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use casemate_config::{Config, Name, Secret, SecretSource, Service};
use casemate_wire::control::SecretBytes;
use rustix::fs::{Mode, OFlags};

use crate::Result;

/// The most bytes in one secret: ample for a key and its chain of certificates.
pub(super) const MAX_SECRET: usize = 64 * 1024;

#[derive(Default)]
pub(super) struct Secrets {
    values: BTreeMap<Name, SecretBytes>,
    /// Where they were read from.
    pub files: Vec<PathBuf>,
}

impl Secrets {
    /// `credentials` is where systemd has put the unit's, if it has any.
    pub(super) fn read(config: &Config, credentials: Option<&Path>) -> Result<Self> {
        let is_granted = |secret: &&Secret| {
            let mut services = config.services.iter();
            services.any(|service| service.secrets.contains(&secret.name))
        };
        let mut secrets = Self::default();
        for secret in config.secrets.iter().filter(is_granted) {
            let (file, value) = read(secret, credentials)?;
            secrets.values.insert(secret.name.clone(), value);
            secrets.files.push(file);
        }
        Ok(secrets)
    }

    pub(super) fn of(&self, service: &Service) -> BTreeMap<String, SecretBytes> {
        let names = service.secrets.iter();
        names
            .map(|name| (name.to_string(), self.values[name].clone()))
            .collect()
    }
}

fn read(secret: &Secret, credentials: Option<&Path>) -> Result<(PathBuf, SecretBytes)> {
    let (name, at) = (&secret.name, &secret.source.location);
    let (file, help) = match &secret.source.value {
        SecretSource::File(file) => {
            let help = "name a file that has only the secret, and that this user may read";
            (file.clone(), help.to_owned())
        }
        SecretSource::Credential(credential) => {
            let help = format!(
                "add `LoadCredential={credential}:PATH` to the unit and restart it; \
                 outside systemd, give the secret a `file` in an overlay"
            );
            let Some(directory) = credentials else {
                let cause = format!("secret `{name}` is a credential, and systemd has passed none");
                return Err(at.error(cause, help).into());
            };
            (directory.join(credential), help)
        }
    };
    let value = read_bounded(&file).map_err(|error| {
        let cause = format!(
            "cannot read secret `{name}` from {}: {error}",
            file.display()
        );
        at.error(cause, help)
    })?;
    Ok((file, SecretBytes(value)))
}

fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    // A reload runs in the launcher, which must never wait for a FIFO's writer.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    file.take(MAX_SECRET as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_SECRET {
        return Err(io::Error::other(format!(
            "it is over the limit of {MAX_SECRET} bytes"
        )));
    }
    Ok(bytes)
}
