//! acmed's files: an account's key for each server, and the attempts for each certificate.
//!
//! docs/acme.md has their names and contents. Every later release must find and read them.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use instant_acme::Key;
use pem::{EncodeConfig, LineEnding, Pem};
use ring::digest::{SHA256, digest};
use rustls::pki_types::PrivatePkcs8KeyDer;
use tempfile::NamedTempFile;

use crate::failure::Failure;
use crate::schedule::Attempts;

pub(crate) struct Home(pub PathBuf);

impl Home {
    /// It is stored before the server hears of it, so no failure leads to a second account.
    pub(crate) fn account_key(
        &self,
        directory: &str,
    ) -> Result<(Key, PrivatePkcs8KeyDer<'static>), Failure> {
        let hash = digest(&SHA256, directory.as_bytes());
        let name = format!("account-{}.key", hex::encode(&hash.as_ref()[..8]));
        let path = self.0.join(&name);
        if !path.exists() {
            let (_, der) = Key::generate_pkcs8()?;
            let style = EncodeConfig::new().set_line_ending(LineEnding::LF);
            let text = pem::encode_config(&Pem::new("PRIVATE KEY", der.secret_pkcs8_der()), style);
            match (self.draft(text.as_bytes())).and_then(|it| Ok(it.persist_noclobber(&path)?)) {
                // Another acmed may have been first.
                Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                    return Err(cannot_write(&name, &error));
                }
                _ => {}
            }
        }
        let unusable = |why: &dyn std::fmt::Display| {
            Failure::new(
                format_args!("cannot use {name} in acmed's home: {why}"),
                "restore it with its owner, or remove it to have a new account made",
            )
        };
        let text = fs::read(&path).map_err(|error| unusable(&error))?;
        let section = pem::parse(text).map_err(|_| unusable(&"it is not PEM"))?;
        let der = PrivatePkcs8KeyDer::from(section.into_contents());
        let key = Key::from_pkcs8_der(der.clone_key()).map_err(|error| unusable(&error))?;
        Ok((key, der))
    }

    /// A file that is missing or damaged stands for none.
    pub(crate) fn attempts(&self, id: &str) -> Attempts {
        let text = fs::read(self.0.join(attempts_file(id))).unwrap_or_default();
        serde_json::from_slice(&text).unwrap_or_default()
    }

    pub(crate) fn count(&self, id: &str, count: impl FnOnce(&mut Attempts)) -> Result<(), Failure> {
        let (name, mut attempts) = (attempts_file(id), self.attempts(id));
        count(&mut attempts);
        let text = serde_json::to_vec(&attempts).expect("it has only numbers");
        let written = (self.draft(&text)).and_then(|it| Ok(it.persist(self.0.join(&name))?));
        written
            .map(drop)
            .map_err(|error| cannot_write(&name, &error))
    }

    pub(crate) fn forget(&self, id: &str) {
        let _ = fs::remove_file(self.0.join(attempts_file(id)));
    }

    fn draft(&self, text: &[u8]) -> io::Result<NamedTempFile> {
        let mut draft = NamedTempFile::with_prefix_in(".unfinished-", &self.0)?;
        draft.write_all(text)?;
        draft.as_file().sync_all()?;
        Ok(draft)
    }
}

pub(crate) fn attempts_file(id: &str) -> String {
    format!("attempts-{}.json", id.replace('/', "-"))
}

fn cannot_write(name: &str, error: &io::Error) -> Failure {
    Failure::new(
        format_args!("cannot write {name} in acmed's home: {error}"),
        "make room on the disk of the state directory, and check that it is writable",
    )
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn each_server_has_one_account_under_a_name_that_never_changes() {
        let top = tempfile::tempdir().unwrap();
        let key = |url| Home(top.path().into()).account_key(url).map(|(_, der)| der);
        let first = key("https://a.test/dir").unwrap();
        assert!(key("https://a.test/dir").unwrap() == first);
        assert!(key("https://b.test/dir").unwrap() != first);

        let file = top.path().join("account-c3a75117cc7fcf40.key");
        assert!(file.exists());
        fs::write(file, "").unwrap();
        assert!(key("https://a.test/dir").unwrap_err().0.contains("not PEM"));
    }

    #[test]
    fn attempts_outlast_the_process() {
        let top = tempfile::tempdir().unwrap();
        let (home, now) = (|| Home(top.path().into()), SystemTime::now());
        home().count("a", |attempts| attempts.order(now)).unwrap();
        assert!(home().attempts("a").next(now) > now);
        assert!(home().attempts("b").next(now) < now);
        home().forget("a");
        assert_eq!(home().attempts("a"), Attempts::default());
    }
}
