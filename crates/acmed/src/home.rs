//! acmed's files: an account's key for each server, and the attempts for each certificate.
//!
//! docs/acme.md has their names and contents. Every later release must find and read them.

use std::path::PathBuf;
use std::time::SystemTime;

use casemate_home::SECRET;
use instant_acme::Key;
use pem::{EncodeConfig, LineEnding, Pem};
use ring::digest::{SHA256, digest};
use rustls::pki_types::PrivatePkcs8KeyDer;

use crate::failure::Failure;
use crate::schedule::Attempts;

const ATTEMPTS: &str = "attempts-";

pub(crate) struct Home(casemate_home::Home);

impl Home {
    /// Removes attempts that are too old to count, such as those for names that left the config.
    pub(crate) fn open(directory: impl Into<PathBuf>, now: SystemTime) -> Self {
        let home = casemate_home::Home::new("acmed", directory);
        home.sweep(now, |name, written| {
            name.starts_with(ATTEMPTS).then_some(written)
        });
        Self(home)
    }

    /// It is stored before the server hears of it, so no failure leads to a second account.
    pub(crate) fn account_key(
        &self,
        directory: &str,
    ) -> Result<(Key, PrivatePkcs8KeyDer<'static>), Failure> {
        let hash = digest(&SHA256, directory.as_bytes());
        let name = format!("account-{}.key", hex::encode(&hash.as_ref()[..8]));
        let text = self.0.read_or_make(&name, || {
            let (_, der) = Key::generate_pkcs8().expect("the kernel has random bytes");
            let style = EncodeConfig::new().set_line_ending(LineEnding::LF);
            pem::encode_config(&Pem::new("PRIVATE KEY", der.secret_pkcs8_der()), style)
        })?;
        let unusable = |why: &dyn std::fmt::Display| {
            Failure::new(
                format_args!("cannot use {name} in acmed's home: {why}"),
                "restore it with its owner, or remove it to have a new account made",
            )
        };
        let section = pem::parse(text).map_err(|_| unusable(&"it is not PEM"))?;
        let der = PrivatePkcs8KeyDer::from(section.into_contents());
        let key = Key::from_pkcs8_der(der.clone_key()).map_err(|error| unusable(&error))?;
        Ok((key, der))
    }

    /// A file that is missing or damaged stands for none.
    pub(crate) fn attempts(&self, id: &str) -> Attempts {
        let text = self.0.read(&attempts_file(id)).ok().flatten();
        serde_json::from_slice(&text.unwrap_or_default()).unwrap_or_default()
    }

    pub(crate) fn count(&self, id: &str, count: impl FnOnce(&mut Attempts)) -> Result<(), Failure> {
        let mut attempts = self.attempts(id);
        count(&mut attempts);
        let text = serde_json::to_string(&attempts).expect("it has no map");
        Ok(self.0.write(&attempts_file(id), &text, SECRET)?)
    }

    pub(crate) fn forget(&self, id: &str) {
        self.0.remove(&attempts_file(id));
    }
}

pub(crate) fn attempts_file(id: &str) -> String {
    format!("{ATTEMPTS}{}.json", id.replace('/', "-"))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::time::Duration;

    use super::*;

    #[test]
    fn each_server_has_one_account_under_a_name_that_never_changes() {
        let top = tempfile::tempdir().unwrap();
        let home = || Home::open(top.path(), SystemTime::now());
        let key = |url| home().account_key(url).map(|(_, der)| der);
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
        let now = SystemTime::now();
        let home = || Home::open(top.path(), now);
        home().count("a", |attempts| attempts.order(now)).unwrap();
        assert!(home().attempts("a").next(now) > now);
        assert!(home().attempts("b").next(now) < now);
        home().forget("a");
        assert_eq!(home().attempts("a"), Attempts::default());
    }

    #[test]
    fn old_attempts_and_drafts_are_removed_and_accounts_are_not() {
        let top = tempfile::tempdir().unwrap();
        for name in ["attempts-a.json", ".unfinished-1", "account-1.key"] {
            fs::write(top.path().join(name), "").unwrap();
        }
        let left_after = |days: u64| {
            let now = SystemTime::now() + Duration::from_secs(days * 24 * 60 * 60);
            let Home(home) = Home::open(top.path(), now);
            home.list().map(|(name, _)| name).collect::<Vec<_>>()
        };
        assert_eq!(left_after(29).len(), 3);
        assert_eq!(left_after(31), ["account-1.key"]);
    }
}
