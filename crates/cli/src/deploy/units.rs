//! The files for systemd and logrotate: those of `config/`, and what this site adds to them.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::Path;

use crate::Result;

const SERVICE: &str = include_str!("../../../../config/casemate.service");
const SOCKET: &str = include_str!("../../../../config/casemate.socket");
const LOGROTATE: &str = include_str!("../../../../config/casemate.logrotate");

pub(super) const SERVICE_UNIT: &str = "casemate.service";
pub(super) const SOCKET_UNIT: &str = "casemate.socket";

/// The places that those files name.
pub(super) const LOCAL_PROGRAM: &str = "/usr/local/bin/casemate";
pub(super) const CONFIG: &str = "/etc/casemate/casemate.toml";
pub(super) const STATE: &str = "/var/lib/casemate";
pub(super) const LOGS: &str = "/var/log/casemate";

const HEADER: &str = "# `casemate install` makes this from the site's config, and replaces it.\n";

/// What the site needs of its host.
pub(super) struct Needs {
    pub program: &'static str,
    pub state: PlainPath,
    pub logs: PlainPath,
    pub directories: Vec<PlainPath>,
    pub credentials: BTreeSet<String>,
    pub syscalls: BTreeSet<String>,
    /// Whether a service is an existing server.
    pub runs_commands: bool,
    pub addresses: Vec<SocketAddr>,
}

pub(super) struct HostFile {
    pub path: &'static str,
    pub text: String,
    /// The unit that must be restarted for a change to take effect.
    pub unit: Option<&'static str>,
}

/// A path that, between double quotes, is only a path to systemd and to logrotate.
pub(super) struct PlainPath(String);

impl PlainPath {
    pub(super) fn new(path: &str) -> Result<Self> {
        match (path.chars()).find(|&c| c.is_control() || r#""'\*?[]{}#"#.contains(c)) {
            None => Ok(Self(path.to_owned())),
            Some(c) => Err(format!(
                "the path {path:?} has {c:?}, which means something else to systemd or logrotate\n\
                 help: use a path without it"
            )
            .into()),
        }
    }
}

impl AsRef<Path> for PlainPath {
    fn as_ref(&self) -> &Path {
        Path::new(&self.0)
    }
}

impl Needs {
    pub(super) fn files(&self) -> Result<[HostFile; 5]> {
        let with_program = |text: &str| text.replace(LOCAL_PROGRAM, self.program);
        let (service, socket) = (Some(SERVICE_UNIT), Some(SOCKET_UNIT));
        let file = |path, text, unit| HostFile { path, text, unit };
        Ok([
            file(
                "/etc/systemd/system/casemate.service",
                with_program(SERVICE),
                service,
            ),
            file(
                "/etc/systemd/system/casemate.service.d/site.conf",
                self.service_lines()?,
                service,
            ),
            file("/etc/systemd/system/casemate.socket", SOCKET.into(), socket),
            file(
                "/etc/systemd/system/casemate.socket.d/site.conf",
                self.socket_lines(),
                socket,
            ),
            file(
                "/etc/logrotate.d/casemate",
                with_program(LOGROTATE).replace(LOGS, &self.logs.0),
                None,
            ),
        ])
    }

    fn service_lines(&self) -> Result<String> {
        let mut text = format!("{HEADER}[Service]\n");
        let writable = self.directories.iter().chain([&self.state, &self.logs]);
        for PlainPath(path) in writable.filter(|path| ![STATE, LOGS].contains(&&*path.0)) {
            text += &format!("ReadWritePaths=\"{}\"\n", without_specifiers(path));
        }
        for credential in &self.credentials {
            text += &format!("LoadCredential={}\n", word(credential)?);
        }
        // Takes the call off the unit's own list of those that are refused.
        for syscall in &self.syscalls {
            text += &format!("SystemCallFilter={}\n", word(syscall)?);
        }
        if self.runs_commands {
            text += "# Node, Java and others compile as they run.\nMemoryDenyWriteExecute=no\n";
        }
        Ok(text)
    }

    fn socket_lines(&self) -> String {
        let mut text = format!("{HEADER}[Socket]\n");
        let fixed = self.addresses.iter().filter(|address| address.port() != 0);
        for (index, address) in fixed.enumerate() {
            if index == 0 {
                text += "ListenStream=\n";
            }
            text += &match address {
                SocketAddr::V6(address) if address.scope_id() != 0 => {
                    let (ip, port, scope) = (address.ip(), address.port(), address.scope_id());
                    format!("ListenStream=[{ip}]:{port}%%{scope}\n")
                }
                _ => format!("ListenStream={address}\n"),
            };
        }
        text
    }
}

fn without_specifiers(text: &str) -> String {
    text.replace('%', "%%")
}

fn word(text: &str) -> Result<&str> {
    if (text.chars()).all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_')) {
        return Ok(text);
    }
    let help = "use only ASCII letters, digits, `.`, `-` and `_`";
    Err(format!("{text:?} cannot be written in a systemd unit\nhelp: {help}").into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_site_s_text_stays_text() {
        let path = |path| PlainPath::new(path).unwrap();
        let mut needs = Needs {
            program: LOCAL_PROGRAM,
            state: path(STATE),
            logs: path(LOGS),
            directories: vec![path("/srv/100%h of it")],
            credentials: BTreeSet::new(),
            syscalls: BTreeSet::new(),
            runs_commands: false,
            addresses: Vec::new(),
        };
        let lines = needs.service_lines().unwrap();
        assert!(lines.ends_with("[Service]\nReadWritePaths=\"/srv/100%%h of it\"\n"));

        needs.credentials.insert("key:/etc/shadow".into());
        assert!(needs.service_lines().is_err());
        for path in ["/a\nExecStart=/b", "/a\" \"/b", "/var/log/*", "/a\\"] {
            assert!(PlainPath::new(path).is_err(), "{path}");
        }
    }
}
