//! The server's socket and secrets. Both are in `$XDG_RUNTIME_DIR`: the jail's own memory, or with
//! no root of its own, its temporary directory. Either goes when this process does.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use rustix::fs::{Mode, OFlags};

use crate::Settings;

const SOCKET: &str = "http.sock";

/// The kernel's limit on a socket's path is 107 bytes, and some servers keep to a lower one.
const MAX_PATH: usize = 100;

pub(crate) struct Place {
    pub socket: PathBuf,
    pub secrets: PathBuf,
    /// The directory, if the socket is named through it. The server inherits this.
    _shortcut: Option<OwnedFd>,
}

impl Place {
    pub(crate) fn prepare(settings: &Settings) -> io::Result<Self> {
        let directory = std::env::var_os("XDG_RUNTIME_DIR").ok_or(io::ErrorKind::NotFound)?;
        let directory = PathBuf::from(directory);
        let secrets = directory.join("secrets");
        fs::create_dir(&secrets)?;
        for (name, secret) in &settings.secrets {
            let mut options = File::options();
            options.write(true).create_new(true).mode(0o400);
            options.open(secrets.join(name))?.write_all(&secret.0)?;
        }

        let (mut socket, mut _shortcut) = (directory.join(SOCKET), None);
        // A jail with no root of its own has the state directory's whole path, and the host's /proc.
        if socket.as_os_str().len() > MAX_PATH {
            let opened = rustix::fs::open(&directory, OFlags::PATH, Mode::empty())?;
            socket = format!("/proc/self/fd/{}/{SOCKET}", opened.as_raw_fd()).into();
            _shortcut = Some(opened);
        }
        Ok(Self {
            socket,
            secrets,
            _shortcut,
        })
    }
}
