//! keyd's files. An old and a new keyd share them during a reload, so each is written whole under
//! another name, and then renamed.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::SystemTime;

use rcgen::KeyPair;
use tempfile::NamedTempFile;

use crate::mistake::Mistake;

pub(crate) const SECRET: u32 = 0o600;
pub(crate) const PUBLIC: u32 = 0o644;
/// Begins the name of a file that is being written.
pub(crate) const UNFINISHED: &str = ".unfinished-";

pub(crate) struct Home(pub PathBuf);

impl Home {
    /// `None` if there is no such file.
    pub(crate) fn read(&self, name: &str) -> Result<Option<Vec<u8>>, Mistake> {
        match fs::read(self.0.join(name)) {
            Ok(bytes) => Ok(Some(bytes)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Mistake::new(
                format_args!("cannot read {name} in keyd's home: {error}"),
                "give it the same owner as its directory",
            )),
        }
    }

    pub(crate) fn write(&self, name: &str, text: &str, mode: u32) -> Result<(), Mistake> {
        let write = || {
            self.draft(text, mode)?.persist(self.0.join(name))?;
            File::open(&self.0)?.sync_all()
        };
        write().map_err(|error| cannot_write(name, &error))
    }

    /// The key in this file, which is made if it is missing or damaged.
    pub(crate) fn key(&self, name: &str) -> Result<KeyPair, Mistake> {
        let found = self.read(name)?;
        let parse = |text: &[u8]| KeyPair::from_pem(str::from_utf8(text).ok()?).ok();
        if let Some(key) = found.as_deref().and_then(parse) {
            return Ok(key);
        }
        let key = new_key();
        if found.is_some() {
            self.write(name, &key.serialize_pem(), SECRET)?;
            return Ok(key);
        }
        let create = || -> io::Result<()> {
            (self.draft(&key.serialize_pem(), SECRET)?).persist_noclobber(self.0.join(name))?;
            Ok(())
        };
        match create() {
            Ok(()) => Ok(key),
            // The other keyd may have been first.
            Err(error) => (self.read(name)?.as_deref().and_then(parse))
                .ok_or_else(|| cannot_write(name, &error)),
        }
    }

    /// One that stays costs only its space.
    pub(crate) fn remove(&self, name: &str) {
        let _ = fs::remove_file(self.0.join(name));
    }

    /// Each file's name, and when it was written.
    pub(crate) fn list(&self) -> impl Iterator<Item = (String, SystemTime)> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        entries.filter_map(|entry| {
            let written = entry.metadata().ok()?.modified().ok()?;
            Some((entry.file_name().into_string().ok()?, written))
        })
    }

    fn draft(&self, text: &str, mode: u32) -> io::Result<NamedTempFile> {
        let mut draft = NamedTempFile::with_prefix_in(UNFINISHED, &self.0)?;
        (draft.as_file()).set_permissions(Permissions::from_mode(mode))?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_all()?;
        Ok(draft)
    }
}

/// Not rcgen's default, P-384, which is many times slower to sign with.
pub(crate) fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).expect("the kernel has random bytes")
}

fn cannot_write(name: &str, error: &io::Error) -> Mistake {
    Mistake::new(
        format_args!("cannot write {name} in keyd's home: {error}"),
        "make room on the disk of the state directory, and check that it is writable",
    )
}
