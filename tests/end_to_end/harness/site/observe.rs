//! What a test can ask of a site, and see of it.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use casemate_wire::control::MARKER;

use super::Site;
use crate::harness::launch::Launch;
use crate::harness::log::Log;
use crate::harness::wait::PATIENCE;
use crate::harness::{Client, Process, Response, Signal, get, post, wait_for};

/// Requests, to the first listener.
impl Site {
    #[track_caller]
    pub(crate) fn connect(&self) -> Client {
        Client::connect(self.addresses[0])
    }

    /// On a connection of its own.
    #[track_caller]
    pub(crate) fn ask(&self, request: impl AsRef<[u8]>) -> Response {
        self.connect().ask(request)
    }

    #[track_caller]
    pub(crate) fn get(&self, target: &str) -> Response {
        self.ask(get(target))
    }

    #[track_caller]
    pub(crate) fn post(&self, target: &str, body: impl AsRef<[u8]>) -> Response {
        self.ask(post(target, body))
    }

    /// Asks again for as long as the answer is 503, and gives the body of the 200.
    #[track_caller]
    pub(crate) fn wait_for_ok(&self, target: &str) -> String {
        let ask = || Some(self.get(target)).filter(|response| response.status != 503);
        wait_for(&format!("{target} to be available"), ask).ok()
    }
}

/// Processes.
impl Site {
    pub(crate) fn launcher(&self) -> &Process {
        &self.launch().process
    }

    /// Those that are running now, by names such as `service.a`.
    pub(crate) fn members(&self) -> BTreeMap<String, Process> {
        let children = self.launcher().children().into_iter();
        children
            .filter_map(|child| Some((child.environment().remove(MARKER)?, child)))
            .collect()
    }

    /// Waits for it, if it is not running.
    #[track_caller]
    pub(crate) fn member(&self, name: &str) -> Process {
        wait_for(name, || self.members().remove(name))
    }

    /// Kills it with SIGKILL, and gives the process that takes its place.
    #[track_caller]
    pub(crate) fn kill(&self, name: &str) -> Process {
        let old = self.member(name);
        old.signal(Signal::KILL);
        self.successor(name, &old)
    }

    #[track_caller]
    pub(crate) fn successor(&self, name: &str, old: &Process) -> Process {
        wait_for(&format!("a new {name}"), || {
            self.members().remove(name).filter(|new| new.pid != old.pid)
        })
    }

    fn launch(&self) -> &Launch {
        self.launch.as_ref().expect("it was run")
    }
}

/// Files and output.
impl Site {
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// `FILE:LINE`, for the last line of the file that has `text`.
    #[track_caller]
    pub(crate) fn place_of(&self, file: &str, text: &str) -> String {
        let content = fs::read_to_string(self.path(file)).unwrap();
        let before = &content[..content.rfind(text).unwrap()];
        format!("{file}:{}", before.matches('\n').count() + 1)
    }

    /// What the latest run has printed.
    pub(crate) fn output(&self) -> String {
        self.launch().output()
    }

    /// The first line of it that has `text`.
    #[track_caller]
    pub(crate) fn wait_for_output(&self, text: &str) -> String {
        self.wait_for_output_within(text, PATIENCE)
    }

    #[track_caller]
    pub(crate) fn wait_for_output_within(&self, text: &str, patience: Duration) -> String {
        self.launch().wait_for_line(text, patience)
    }

    pub(crate) fn access_log(&self) -> Log {
        Log(self.path("state/logs/access.log"))
    }

    pub(crate) fn service_log(&self) -> Log {
        Log(self.path("state/logs/service.log"))
    }
}
