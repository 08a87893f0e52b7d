//! Pebble, with a name server that sends every name to the site.
//!
//! Pebble and the site must know each other's ports before either starts, and keep them over a
//! restart. So the ports are fixed, on a loopback address that is this test run's own.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU16, Ordering};

use casemate_test_databases::Authority;
use rustls::client::Resumption;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use serde_json::json;
use tempfile::TempDir;

use super::visit::{curl, output, visit};
use crate::harness::{Launch, PLAIN, Process, Site, wait_for, wait_until};

#[derive(Clone, Copy)]
pub(super) enum Port {
    Site,
    Redirect,
    /// Nothing listens here.
    Closed,
    Directory,
    Management,
    Names,
    NamesManagement,
}

pub(super) struct Pebble {
    /// Of the certificates that it issues, in seconds.
    pub lifetime: u32,
    /// Where it looks for the challenges.
    pub validates_at: Port,
    /// The name server, and Pebble.
    running: Vec<Launch>,
    first_port: u16,
    /// Of its own certificate. Sites trust no other, so they can talk to no other server.
    pub authority: Authority,
    directory: TempDir,
}

impl Pebble {
    /// Starts nothing.
    pub(super) fn new() -> Self {
        // Below the ports that the kernel hands out.
        static NEXT_PORT: AtomicU16 = AtomicU16::new(21_000);
        Self {
            lifetime: 90 * 24 * 60 * 60,
            validates_at: Port::Site,
            running: Vec::new(),
            first_port: NEXT_PORT.fetch_add(10, Ordering::Relaxed),
            authority: Authority::generate(),
            directory: TempDir::with_prefix("casemate-test-").unwrap(),
        }
    }

    pub(super) fn address(&self, port: Port) -> SocketAddr {
        let [_, high, middle, low] = std::process::id().to_be_bytes();
        let own = Ipv4Addr::new(127, 128 + high, middle, low);
        (own, self.first_port + port as u16).into()
    }

    pub(super) fn start(&mut self) {
        let at = |port| self.address(port).to_string();
        let ip = self.address(Port::Site).ip().to_string();
        let mut names = Command::new("pebble-challtestsrv");
        names.args(["-http01=", "-https01=", "-tlsalpn01=", "-defaultIPv6="]);
        names.args(["-defaultIPv4", &ip, "-dns01", &at(Port::Names)]);
        names.args(["-management", &at(Port::NamesManagement)]);

        let own = self.authority.issue(&[&ip]);
        let config = json!({ "pebble": {
            "listenAddress": at(Port::Directory),
            "managementListenAddress": at(Port::Management),
            "certificate": "own.pem",
            "privateKey": "own.key",
            "httpPort": self.address(Port::Closed).port(),
            "tlsPort": self.address(self.validates_at).port(),
            "certificateValidityPeriod": self.lifetime,
        }});
        for (name, text) in [
            ("own.pem", own.certificate),
            ("own.key", own.private_key),
            ("authority.pem", self.authority.pem()),
            ("config.json", config.to_string()),
        ] {
            fs::write(self.path(name), text).unwrap();
        }
        let mut pebble = Command::new("pebble");
        pebble.args([
            "-strict",
            "-config=config.json",
            "-dnsserver",
            &at(Port::Names),
        ]);
        pebble.current_dir(&self.directory).env_clear().envs([
            ("PATH", &*std::env::var("PATH").unwrap()),
            ("PEBBLE_VA_NOSLEEP", "1"),
            ("PEBBLE_WFE_NONCEREJECT", "0"),
            ("PEBBLE_AUTHZREUSE", "0"),
        ]);

        // An acmed that is waiting for Pebble must not find it before the names can be resolved.
        for (mut command, port) in [(names, Port::Names), (pebble, Port::Directory)] {
            let launch = Launch::new(&mut command);
            wait_until("Pebble to listen", || {
                assert!(!launch.process.has_exited(), "it has exited");
                TcpStream::connect(self.address(port)).is_ok()
            });
            self.running.push(launch);
        }
        let mut fetch = curl();
        fetch.current_dir(&self.directory);
        fetch.args([
            "--fail",
            "--cacert",
            "authority.pem",
            "--output",
            "root.pem",
        ]);
        fetch.arg(format!(
            "https://{}/roots/0",
            self.address(Port::Management)
        ));
        wait_for("Pebble's root", || output(&mut fetch).ok());
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub(super) fn process(&self) -> &Process {
        &self.running[1].process
    }

    pub(super) fn orders(&self) -> usize {
        self.running[1].output().matches("Added order").count()
    }

    pub(super) fn accounts(&self) -> usize {
        self.running[1]
            .output()
            .matches("accounts in memory")
            .count()
    }

    pub(super) fn config(&self, names: &[&str]) -> String {
        let [site, redirect, directory] =
            [Port::Site, Port::Redirect, Port::Directory].map(|port| self.address(port));
        format!(
            r#"{PLAIN}
[acme]
directory = "https://{directory}/dir"
contact = "ops@site.test"
ca = "pebble.pem"

[[listener]]
address = "{site}"
acme = {names:?}
redirect_from = "{redirect}"
"#
        )
    }

    /// Returns when the site is ready, which may be before it has a certificate.
    #[track_caller]
    pub(super) fn site(&self, names: &[&str]) -> Site {
        self.site_with(&self.config(names))
    }

    #[track_caller]
    pub(super) fn site_with(&self, config: &str) -> Site {
        // Without this line, the site would go to Let's Encrypt.
        let is_local = |host| config.contains(&format!("\ndirectory = \"https://{host}"));
        assert!(is_local("127.") || is_local("localhost:"));
        let mut site = Site::new(config);
        site.write("pebble.pem", &self.authority.pem());
        site.run(&mut site.command());
        site
    }

    /// The authority of the certificates that it issues.
    pub(super) fn root(&self) -> String {
        fs::read_to_string(self.path("root.pem")).unwrap()
    }

    /// By a client that trusts only Pebble.
    pub(super) fn visit(&self, name: &str) -> Result<String, String> {
        let root = self.path("root.pem");
        visit(self.address(Port::Site), name, Some(&root), &[])
    }
}

#[allow(deprecated, reason = "for lacking post-quantum key exchange")]
pub(super) fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// It resumes no session, so each of its handshakes needs a signature.
pub(super) fn trusting(authority: &str) -> ClientConfig {
    let mut roots = RootCertStore::empty();
    (roots.add(CertificateDer::from_pem_slice(authority.as_bytes()).unwrap())).unwrap();
    let mut config = ClientConfig::builder_with_provider(provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.resumption = Resumption::disabled();
    config
}
