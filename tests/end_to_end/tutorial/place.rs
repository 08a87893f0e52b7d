//! A temporary directory in which `new` and `add` are run.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tempfile::TempDir;

use crate::harness::{assert_has, program};

pub(super) struct Place(TempDir);

impl Place {
    pub(super) fn empty() -> Self {
        Self(TempDir::with_prefix("casemate-test-").unwrap())
    }

    pub(super) fn with_site() -> Self {
        let place = Self::empty();
        place.run(&["new", "."]);
        place
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    #[track_caller]
    pub(super) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).expect(name)
    }

    pub(super) fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    /// Gives what it printed.
    #[track_caller]
    pub(super) fn run(&self, arguments: &[&str]) -> String {
        succeeded(self.casemate(arguments))
    }

    /// It must fail with this cause and a fix, and change nothing.
    #[track_caller]
    pub(super) fn refuse(&self, arguments: &[&str], cause: &str) {
        let before = contents(self.0.path());
        let output = self.casemate(arguments);
        let error = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "{arguments:?}: {error}");
        assert_has(&error, cause);
        assert_has(&error, "\nhelp: ");
        assert!(
            before == contents(self.0.path()),
            "{arguments:?} left a change"
        );
    }

    /// The names of the packages of the workspace there, as cargo sees it.
    #[track_caller]
    pub(super) fn members(&self, directory: &str) -> Vec<String> {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["metadata", "--format-version=1", "--no-deps"]);
        let output = succeeded(cargo.current_dir(self.path(directory)).output().unwrap());
        let metadata: serde_json::Value = serde_json::from_str(&output).unwrap();
        let packages = metadata["packages"].as_array().unwrap().iter();
        let mut names: Vec<_> = packages
            .map(|own| own["name"].as_str().unwrap().into())
            .collect();
        names.sort();
        names
    }

    fn casemate(&self, arguments: &[&str]) -> Output {
        let mut command = Command::new(program("casemate"));
        command
            .args(arguments)
            .current_dir(&self.0)
            .output()
            .unwrap()
    }
}

#[track_caller]
fn succeeded(output: Output) -> String {
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{error}");
    String::from_utf8(output.stdout).unwrap()
}

fn contents(directory: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(directory).into_iter().flatten() {
        let path = entry.unwrap().path();
        found.extend(contents(&path));
        found.insert(path.clone(), fs::read(path).ok());
    }
    found
}
