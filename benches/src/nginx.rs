//! nginx, with a prefix of its own. It reads and writes none of the system's files.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Result, Server};

pub struct Nginx {
    pub version: String,
    program: &'static str,
    prefix: PathBuf,
}

impl Nginx {
    pub fn find(scratch: &Path) -> Result<Self> {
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
        })
    }

    /// One at a time. `site` goes in the `http` block, and has `ADDRESS` for where it listens.
    pub fn start(&self, workers: u32, scheme: &str, site: &str) -> Result<Server> {
        // nginx cannot be given port 0.
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let config = include_str!("nginx.conf")
            .replace("WORKERS", &workers.to_string())
            .replace("SITE", &site.replace("ADDRESS", &address.to_string()));
        fs::create_dir_all(&self.prefix)?;
        fs::write(self.prefix.join("nginx.conf"), config)?;
        let mut command = Command::new(self.program);
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]);
        command.arg(&self.prefix);
        // By then it is listening.
        let url =
            |line: &str| (line.contains("start worker")).then(|| format!("{scheme}://{address}"));
        Server::start_until(&mut command, self.prefix.join("access.log"), url)
    }
}
