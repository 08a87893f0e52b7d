//! A site with an intruder in it, behind a choice of guards.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::harness::{Response, Site};

pub(super) const NAMESPACES: [&str; 4] = ["mount", "network", "ipc", "pid"];
pub(super) const LAYERS: [&str; 6] = ["mount", "network", "ipc", "pid", "landlock", "seccomp"];

/// How the OS's errors end.
pub(super) const EPERM: &str = "(os error 1)";
pub(super) const EACCES: &str = "(os error 13)";
pub(super) const EROFS: &str = "(os error 30)";

/// What the intruder got, or the error that stopped it.
pub(super) type Outcome = Result<String, String>;

/// Who runs a site.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operator {
    /// Root, if the test needs that.
    Tester,
    /// All of its processes then share one UID.
    Ordinary,
}

impl Operator {
    #[track_caller]
    pub(super) fn start(self, config: &str) -> Site {
        let mut site = Site::new(config);
        self.run(&mut site);
        site
    }

    #[track_caller]
    pub(super) fn run(self, site: &mut Site) {
        match self {
            Self::Tester => site.run(&mut site.command()),
            Self::Ordinary => site.run_without_root(&mut site.command()),
        }
    }
}

/// The config of an intruder at `/NAME`, with further `lines`.
pub(super) fn intruder(name: &str, lines: &str) -> String {
    format!("[service.{name}]\nbinary = \"bin/test-intruder\"\nroutes = [\"/{name}\"]\n{lines}\n")
}

pub(super) fn waive(layers: &[&str]) -> String {
    format!("[jail]\nwaive = {layers:?}\n")
}

/// Speaks to the intruder of one name.
#[derive(Clone, Copy)]
pub(super) struct Intruder<'a>(pub &'a Site, pub &'a str);

impl Intruder<'_> {
    #[track_caller]
    pub(super) fn tries(self, action: &str, arguments: &[&str]) -> Outcome {
        let Self(site, name) = self;
        outcome(&site.post(&format!("/{name}/{action}"), arguments.join("\n")))
    }

    #[track_caller]
    pub(super) fn does(self, action: &str, arguments: &[&str]) -> String {
        self.tries(action, arguments).expect(action)
    }

    /// Gives the error.
    #[track_caller]
    pub(super) fn fails(self, action: &str, arguments: &[&str]) -> String {
        self.tries(action, arguments).expect_err(action)
    }

    /// For an action that ends the process if it works. It then returns once there is another.
    #[track_caller]
    pub(super) fn risks(self, action: &str, arguments: &[&str]) -> Outcome {
        let Self(site, name) = self;
        let member = format!("service.{name}");
        let (old, mut client) = (site.member(&member), site.connect());
        let target = format!("/{name}/{action}");
        client.send(crate::harness::post(&target, arguments.join("\n")));
        if client.socket().peek(&mut [0]).is_ok_and(|count| count > 0) {
            return outcome(&client.response());
        }
        site.successor(&member, &old);
        Ok(String::new())
    }

    /// Where the host has its working directory.
    pub(super) fn home(self) -> PathBuf {
        (self.0).path(&format!("state/service.{}/files", self.1))
    }
}

#[track_caller]
fn outcome(response: &Response) -> Outcome {
    match response.status {
        403 => Err(response.text()),
        _ => Ok(response.ok()),
    }
}

pub(super) fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

pub(super) fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// Sorted.
#[track_caller]
pub(super) fn entries(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}
