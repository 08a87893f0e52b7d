//! A site of `test-accounts`, which the tests of identities, remote proxies and commands share.
//!
//! - `users`: requests by its users.
//! - `ledger`: transfers, and whether they add up.
//! - `memory`: which processes hold a secret.

mod ledger;
mod memory;
mod users;

use std::fs;
use std::ops::{Deref, DerefMut};
use std::os::unix::fs::chown;
use std::process::Command;

use crate::harness::{Launch, Need, Site, as_ordinary_user, program};

pub(crate) use ledger::Ledger;
pub(crate) use memory::holds;
pub(crate) use users::bearer;

pub(crate) const SQLITE: &str = "sqlite:main.db";

/// `login` is the issuer.
pub(crate) const SERVICES: &str = r#"
[secret.identity_key]
file = "identity.key"

[identity]
issuer = "login"
key = "identity_key"
claims = { org = "i64", role = "text?" }

[service.login]
binary = "bin/test-accounts"
routes = ["/login"]
grants = ["main.add_user", "main.account", "main.reset_password", "main.my_notes"]

[service.app]
binary = "bin/test-accounts"
routes = ["/app"]
grants = [
    "main.add_note", "main.my_notes", "main.org_notes", "main.visible_notes", "main.end_session",
    "main.adjust", "main.record_transfer", "main.balances", "main.transfers",
]
"#;

/// The table of a database that is not remote. Its timeouts leave room for a crowded host.
pub(crate) fn database(url: &str) -> String {
    format!(
        r#"
[database.main]
url = "{url}"
migrations = "db/migrations"
procedures = "db/procedures"
identity_check = "token_is_live"
identity_check_ttl = "50ms"
call_timeout = "5m"
transaction_timeout = "5m"
readers = 2
"#
    )
}

pub(crate) fn config(url: &str) -> String {
    database(url) + SERVICES
}

/// The config, with one more line under a heading.
#[track_caller]
pub(crate) fn with(config: &str, heading: &str, line: &str) -> String {
    let heading = format!("[{heading}]\n");
    assert!(config.contains(&heading));
    config.replace(&heading, &format!("{heading}{line}\n"))
}

/// Who runs a site and its commands.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Operator {
    /// Whoever runs the tests.
    Own,
    /// Never root.
    Ordinary,
}

impl Operator {
    /// Both, if they differ.
    pub(crate) fn each() -> impl Iterator<Item = Self> {
        let other = Need::Root.is_met().then_some(Self::Ordinary);
        [Self::Own].into_iter().chain(other)
    }
}

pub(crate) struct Accounts {
    site: Site,
    operator: Operator,
}

impl Accounts {
    /// Returns when it is ready.
    #[track_caller]
    pub(crate) fn start(config: &str) -> Self {
        let mut site = Self::new(config, Operator::Own);
        site.launch();
        site
    }

    /// Writes the files and `identity.key`, and starts nothing.
    pub(crate) fn new(config: &str, operator: Operator) -> Self {
        let site = Self {
            site: Site::new(config),
            operator,
        };
        site.copy_sql("accounts");
        if operator == Operator::Ordinary {
            let id = as_ordinary_user(&mut site.command());
            chown(site.path(""), id, id).unwrap();
        }
        site.keygen("identity", "identity.key");
        site
    }

    /// Any earlier run is killed first.
    #[track_caller]
    pub(crate) fn launch(&mut self) {
        let mut command = self.as_operator(self.command());
        self.site.run(&mut command);
    }

    /// Runs a command that must succeed, and gives its output.
    #[track_caller]
    pub(crate) fn casemate(&self, arguments: &[&str]) -> String {
        succeed(&mut self.as_operator(self.admin_command(arguments)))
    }

    /// Runs a command that must fail, and gives its output.
    #[track_caller]
    pub(crate) fn casemate_refusal(&self, arguments: &[&str]) -> String {
        self.refusal(&mut self.as_operator(self.admin_command(arguments)))
    }

    /// Gives its standard output alone.
    #[track_caller]
    pub(crate) fn keygen(&self, kind: &str, file: &str) -> String {
        let output = self.keygen_command(kind, file).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    pub(crate) fn keygen_command(&self, kind: &str, file: &str) -> Command {
        let mut command = Command::new(program("casemate"));
        command.args(["keygen", kind, file]);
        self.as_operator(command)
    }

    /// In the site's directory. Each line must succeed.
    #[track_caller]
    pub(crate) fn shell(&self, script: &str) {
        let mut command = Command::new("sh");
        command.args(["-ec", script]);
        succeed(&mut self.as_operator(command));
    }

    pub(crate) fn as_operator(&self, mut command: Command) -> Command {
        if self.operator == Operator::Ordinary {
            as_ordinary_user(&mut command);
        }
        command.current_dir(self.path(""));
        command
    }

    pub(crate) fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    #[track_caller]
    pub(crate) fn edit(&self, file: &str, old: &str, new: &str) {
        let text = self.read(file);
        assert!(text.contains(old), "{old:?} is not in {file}");
        self.write(file, &text.replacen(old, new, 1));
    }

    /// Stops it, and sees that it was denied no system call and told none of these secrets.
    #[track_caller]
    pub(crate) fn finish(&mut self, secrets: &[&str]) {
        let reports = self.casemate(&["audit"]) + &self.casemate(&["status"]);
        self.stop();
        let mut said = reports + &self.output() + &self.service_log().text();
        said += &self.access_log().text();
        for unwanted in ["denied the system call", "panicked"].iter().chain(secrets) {
            assert_eq!(said.lines().find(|line| line.contains(unwanted)), None);
        }
    }
}

#[track_caller]
pub(crate) fn succeed(command: &mut Command) -> String {
    let mut launch = Launch::new(command);
    assert!(launch.wait_for_exit().success(), "{command:?} failed");
    let output = launch.output();
    assert!(!output.contains("denied the system call"));
    output
}

impl Deref for Accounts {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl DerefMut for Accounts {
    fn deref_mut(&mut self) -> &mut Site {
        &mut self.site
    }
}
