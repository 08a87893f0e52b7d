//! Speaks to `test-intruder` in its `puppet` mode, which stands in for the articles service.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use casemate_wire::database::{FromProxy, ToProxy};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::config;
use crate::harness::{Client, Site, get};

pub(super) struct Puppet<'a>(&'a Site);

impl<'a> Puppet<'a> {
    /// It has the service's routes and grants.
    pub(super) fn take_over(site: &'a Site) -> Self {
        let program = "\"bin/test-intruder\"\nenv = { PUPPET = \"1\" }";
        site.reload(&config().replace("\"bin/conduit-articles\"", program));
        site.workers("service.articles", 1);
        Self(site)
    }

    /// Sends these to the proxy, and gives its replies.
    pub(super) fn send(&self, frames: &[ToProxy]) -> Vec<FromProxy> {
        self.begin("call", &frames).response().ok();
        self.heard_as("replies").pop().unwrap()
    }

    /// The file's text, or the error.
    pub(super) fn read(&self, path: PathBuf) -> Result<String, String> {
        self.begin("read", &path).response().ok();
        self.heard_as("file").pop().unwrap()
    }

    pub(super) fn begin(&self, errand: &str, details: &impl Serialize) -> Client {
        let file = self.path("errand.json");
        fs::write(&file, serde_json::to_vec(details).unwrap()).unwrap();
        fs::set_permissions(file, Permissions::from_mode(0o644)).unwrap();
        let mut client = self.0.connect();
        client.send(get(&format!("/api/articles/{errand}")));
        client
    }

    /// All that has reached it, from any channel or file, as lines of JSON.
    pub(super) fn heard(&self) -> String {
        fs::read_to_string(self.path("heard.json")).unwrap()
    }

    pub(super) fn heard_as<T: DeserializeOwned>(&self, kind: &str) -> Vec<T> {
        let (heard, start) = (self.heard(), format!("[{kind:?},"));
        let lines = heard.lines().filter(|line| line.starts_with(&start));
        let parse = |line| serde_json::from_str::<(Value, T)>(line).unwrap().1;
        lines.map(parse).collect()
    }

    /// In its working directory.
    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.0.path("state/service.articles/files").join(name)
    }
}
