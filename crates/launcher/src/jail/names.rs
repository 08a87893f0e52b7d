//! The files by which stock libraries find and trust a service's destinations. Each process has its
//! own, in the state directory, where only the launcher can write.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io;
use std::net::Ipv4Addr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::outlets::NAME_SERVER;
use crate::error::Step;
use crate::state::{create_private, let_pass};
use crate::{Error, Outbound, system};

/// In the state directory.
const DIRECTORY: &str = "names";

/// In /etc, in the order of their texts below.
pub(super) const RESOLVER: [&str; 3] = ["hosts", "nsswitch.conf", "resolv.conf"];
pub(super) const AUTHORITIES: &str = "authorities.pem";
/// For OpenSSL, Go and rustls; for Node; and for Python's requests.
pub(super) const VARIABLES: [&str; 3] =
    ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"];
/// Where those that read no variable look: on Debian, on Fedora, and elsewhere.
pub(super) const BUNDLES: [&str; 3] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/cert.pem",
];

/// Dropping it removes the files.
pub(crate) struct Names(TempDir);

impl Names {
    pub(super) fn write(outbound: &Outbound, state: &Path) -> Result<Self, Error> {
        let top = state.join(DIRECTORY);
        create_private(&top)?;
        let names = Self(TempDir::new_in(&top).step(format_args!("write in {}", top.display()))?);
        // For a child that has no mounts.
        let_pass(&top).and_then(|()| let_pass(names.0.path()))?;
        // Without `search`, a name that is not found is tried again in the host's domain.
        let resolver = format!("nameserver {NAME_SERVER}\nsearch .\n");
        let texts = [&hosts(outbound), "hosts: files dns\n", &resolver];
        let all = (RESOLVER.into_iter().zip(texts)).chain([(AUTHORITIES, &*outbound.authorities)]);
        for (name, text) in all {
            let file = names.file(name);
            write_public(&file, text).step(format_args!("write {}", file.display()))?;
        }
        Ok(names)
    }

    /// Removes what a launcher that was killed has left.
    pub(crate) fn sweep(state: &Path) {
        let _ = fs::remove_dir_all(state.join(DIRECTORY));
    }

    pub(super) fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }
}

/// Mail clients and servers look up the host's own name, and want no connection to it.
fn hosts(outbound: &Outbound) -> String {
    let own = system::host_name().unwrap_or_default().to_ascii_lowercase();
    let mut hosts = BTreeMap::from([(&*own, Ipv4Addr::LOCALHOST)]);
    hosts.extend((outbound.destinations.iter()).map(|(name, address)| (&**name, *address.ip())));
    let lines = hosts
        .iter()
        .map(|(name, address)| format!("{address} {name}\n"));
    format!("127.0.0.1 localhost\n{}", lines.collect::<String>())
}

fn write_public(file: &Path, text: &str) -> io::Result<()> {
    fs::write(file, text)?;
    fs::set_permissions(file, Permissions::from_mode(0o444))
}
