//! Copies of the test site, each with changes of its own.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use casemate::testing::Site;
use tempfile::TempDir;

pub(crate) const SITE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/testing/site");

pub(crate) struct Copy(pub TempDir);

impl Copy {
    /// With `casemate.test.toml`.
    pub(crate) fn with_overlay(overlay: &str) -> Self {
        let own = Self(TempDir::with_prefix("my sité ").unwrap());
        copy(SITE.as_ref(), own.0.path());
        own.write("casemate.test.toml", overlay);
        own
    }

    pub(crate) fn write(&self, file: &str, text: &str) {
        fs::write(self.0.path().join(file), text).unwrap();
    }

    pub(crate) fn site(&self) -> Site {
        let site = Site::at(self.0.path().join("casemate.toml"));
        site.env("test").secret("stripe", "sk_test")
    }
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap() {
        let entry = entry.unwrap();
        match entry.path().is_dir() {
            true => copy(&entry.path(), &to.join(entry.file_name())),
            false => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

/// Gives the message, which must have each of `parts`.
#[track_caller]
pub(crate) fn panics_with<T>(parts: &[&str], work: impl FnOnce() -> T) -> String {
    let Err(panic) = catch_unwind(AssertUnwindSafe(work)) else {
        panic!("there was no panic");
    };
    let literal = panic.downcast_ref::<&str>().map(ToString::to_string);
    let message = literal.unwrap_or_else(|| *panic.downcast().unwrap());
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in: {message}");
    }
    message
}
