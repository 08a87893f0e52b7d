//! The operator's commands, run against a site.

use std::os::unix::net::UnixStream;
use std::process::Command;

use serde_json::Value;

use super::Site;
use crate::harness::{Launch, Process, program, wait_for, wait_until};

impl Site {
    /// `casemate`, with these arguments, for this site.
    pub(crate) fn admin_command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(program("casemate"));
        command.args(arguments).arg("--state-dir=state");
        command.current_dir(&self.directory);
        command
    }

    /// Runs a command that must succeed, and gives its output.
    #[track_caller]
    pub(crate) fn admin(&self, arguments: &[&str]) -> String {
        let mut launch = Launch::new(&mut self.admin_command(arguments));
        assert!(launch.wait_for_exit().success(), "{arguments:?} failed");
        launch.output()
    }

    /// Runs a command that must fail, and gives its output.
    #[track_caller]
    pub(crate) fn admin_refusal(&self, arguments: &[&str]) -> String {
        self.refusal(&mut self.admin_command(arguments))
    }

    /// Puts a config in place of the running one. The reload must succeed.
    #[track_caller]
    pub(crate) fn reload(&self, config: &str) -> String {
        self.configure(config);
        self.admin(&["reload"])
    }

    /// What `status --json` prints.
    #[track_caller]
    pub(crate) fn status(&self) -> Value {
        serde_json::from_str(&self.admin(&["status", "--json"])).unwrap()
    }

    /// One member's part of it. `name` is in full, such as `service.a`.
    #[track_caller]
    pub(crate) fn status_of(&self, name: &str) -> Value {
        let status = self.status();
        let mut members = status["members"].as_array().unwrap().iter();
        let member = members.find(|member| member["name"] == name);
        member.expect("the site has that member").clone()
    }

    /// Learns the default listener's address, from a site that may not be ready.
    #[track_caller]
    pub(crate) fn find_address(&mut self) {
        wait_until("the admin socket", || {
            UnixStream::connect(self.path("state/admin.sock")).is_ok()
        });
        let address = &self.status_of("dispatcher.default")["address"];
        self.addresses = vec![address.as_str().unwrap().parse().unwrap()];
    }

    #[track_caller]
    pub(crate) fn wait_for_state(&self, name: &str, state: &str) {
        wait_until(&format!("{name} to be {state}"), || {
            self.status_of(name)["state"] == state
        });
    }

    /// A member's processes, oldest first, once it has just this many and none is draining.
    #[track_caller]
    pub(crate) fn workers(&self, name: &str, count: usize) -> Vec<Process> {
        wait_for(&format!("{count} of {name}"), || {
            let status = self.status_of(name);
            let listed = status["processes"].as_array().unwrap();
            let serving = listed.iter().filter(|process| process["draining"] == false);
            let found: Vec<_> = serving
                .filter_map(|process| Process::find(process["pid"].as_u64()? as u32))
                .collect();
            (listed.len() == count && found.len() == count).then_some(found)
        })
    }
}
