//! A server's directory and port, which outlast its processes.

use std::fs::{self, Permissions};
use std::net::{Ipv4Addr, TcpListener};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::process::server_user;

/// Who logs in, and to which database.
#[derive(Clone)]
pub(crate) struct Login {
    pub(crate) user: String,
    pub(crate) password: String,
    pub(crate) database: String,
}

pub(crate) fn password() -> String {
    format!("{:032x}", fastrand::u128(..))
}

pub(crate) struct Site {
    root: TempDir,
    pub(crate) port: u16,
    /// The administrator's.
    pub(crate) password: String,
    pub(crate) has_tls: bool,
    _claim: UnixListener,
}

impl Site {
    pub(crate) fn create(has_tls: bool) -> Self {
        // Not `TMPDIR`, which other users may not reach, and which may be too long for a socket.
        let root = tempfile::Builder::new()
            .prefix("casemate-db-")
            .tempdir_in("/tmp")
            .unwrap();
        fs::set_permissions(root.path(), Permissions::from_mode(0o755)).unwrap();
        let (port, _claim) = claim_port();
        let site = Self {
            root,
            port,
            password: password(),
            has_tls,
            _claim,
        };
        for (directory, mode) in [(site.sockets(), 0o755), (site.private(""), 0o700)] {
            fs::create_dir(&directory).unwrap();
            give_to_server(&directory, mode);
        }
        site
    }

    pub(crate) fn public(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub(crate) fn private(&self, name: &str) -> PathBuf {
        self.public("private").join(name)
    }

    pub(crate) fn sockets(&self) -> PathBuf {
        self.public("run")
    }

    pub(crate) fn write_public(&self, name: &str, text: &str) {
        fs::write(self.public(name), text).unwrap();
        fs::set_permissions(self.public(name), Permissions::from_mode(0o644)).unwrap();
    }

    pub(crate) fn write_private(&self, name: &str, text: &str) {
        fs::write(self.private(name), text).unwrap();
        give_to_server(&self.private(name), 0o600);
    }

    /// A long option that names a private file.
    pub(crate) fn option(&self, option: &str, name: &str) -> String {
        format!("--{option}={}", self.private(name).display())
    }
}

fn give_to_server(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    chown(path, server_user(), server_user()).unwrap();
}

/// The port must stay free while its server is down. So it is below those that the kernel gives out,
/// and other tests see the claim: an abstract socket named for it.
fn claim_port() -> (u16, UnixListener) {
    let claim = |port| {
        let name = SocketAddr::from_abstract_name(format!("casemate-test-port-{port}")).ok()?;
        let claim = UnixListener::bind_addr(&name).ok()?;
        TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok()?;
        Some((port, claim))
    };
    (0..1000)
        .find_map(|_| claim(fastrand::u16(20_000..32_000)))
        .expect("no port is free")
}
