//! nginx, with a prefix of its own. It reads and writes none of the system's files.

use std::fmt;
use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use casemate_benches::{Result, Server};
use serde::Serialize;

pub(crate) struct Nginx {
    pub version: String,
    program: &'static str,
    prefix: PathBuf,
    root: PathBuf,
    workers: u32,
}

/// How it sends a file. Which is fastest depends on the file's size.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct Tuning(&'static str);

impl Tuning {
    pub(crate) const ALL: [Self; 3] = [
        Self("sendfile on; tcp_nopush on"),
        Self("sendfile on; tcp_nopush off"),
        Self("sendfile off"),
    ];
}

impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.0)
    }
}

impl Nginx {
    pub(crate) fn find(scratch: &Path, root: &Path, workers: u32) -> Result<Self> {
        // An ordinary user's PATH lacks the second.
        let (program, output) = ["nginx", "/usr/sbin/nginx"]
            .into_iter()
            .find_map(|program| Some((program, Command::new(program).arg("-v").output().ok()?)))
            .ok_or("cannot run nginx\nhelp: install it, as with `apt install nginx`")?;
        let printed = String::from_utf8_lossy(&output.stderr);
        Ok(Self {
            version: printed.trim().replace("nginx version: ", ""),
            program,
            prefix: scratch.join("nginx"),
            root: root.to_owned(),
            workers,
        })
    }

    /// One at a time.
    pub(crate) fn start(&self, tuning: Tuning) -> Result<Server> {
        // nginx cannot be given port 0.
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let config = include_str!("nginx.conf")
            .replace("WORKERS", &self.workers.to_string())
            .replace("TUNING", tuning.0)
            .replace("ADDRESS", &address.to_string())
            .replace("ROOT", &format!("{:?}", self.root));
        fs::create_dir_all(&self.prefix)?;
        fs::write(self.prefix.join("nginx.conf"), config)?;
        let mut command = Command::new(self.program);
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]);
        command.arg(&self.prefix);
        // By then it is listening.
        let url = |line: &str| (line.contains("start worker")).then(|| format!("http://{address}"));
        Server::start_until(&mut command, self.prefix.join("access.log"), url)
    }
}
