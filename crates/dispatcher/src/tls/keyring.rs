//! The channels to keyd, and what each has sent. There are two while keyd is being replaced.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use casemate_wire::control::Instance;
use casemate_wire::keys::FromKeyd;
use casemate_wire::{ChannelError, Reader};
use rustls::ServerConfig;
use rustls::crypto::ring::{self, Ticketer};
use rustls::server::{NoServerSessionStorage, ProducesTickets};
use tokio::sync::watch;

use super::certificates::{CHALLENGE, Certificates};
use super::signer::Requests;
use super::threads::Threads;
use crate::throttle::Throttle;

pub(super) const HTTP_2: &[u8] = b"h2";

/// The protocols that a client may choose from.
#[derive(Clone, Copy)]
pub(super) enum Offer {
    Challenge,
    Http1,
    Both,
}

/// For each [`Offer`], the best first.
const PROTOCOLS: [&[&[u8]]; 3] = [
    &[CHALLENGE],
    &[b"http/1.1", b"http/1.0"],
    &[HTTP_2, b"http/1.1", b"http/1.0"],
];

type Configs = [Arc<ServerConfig>; PROTOCOLS.len()];

#[derive(Default)]
pub(crate) struct Keyring {
    pub(super) threads: Threads,
    /// The launcher numbers processes in the order that it starts them.
    links: watch::Sender<BTreeMap<Instance, Link>>,
    /// Tickets outlive certificates. The client keeps them, so sessions take no memory here.
    ticketer: OnceCell<Option<Arc<dyn ProducesTickets>>>,
    complaint: Throttle,
}

#[derive(Default)]
struct Link {
    /// Absent until it has sent its certificates.
    configs: Option<Configs>,
    is_retired: bool,
}

impl Keyring {
    /// The process is known from now on, so the very next order can retire it.
    pub(crate) fn expect(&self, keyd: Instance) {
        (self.links).send_modify(|links| _ = links.insert(keyd, Link::default()));
    }

    /// Serves a channel until it fails, or until its keyd is retired and another has taken over.
    pub(crate) async fn serve(&self, keyd: Instance, end: OwnedFd) -> Result<(), ChannelError> {
        let (writer, mut reader) = casemate_wire::open(end);
        let requests = Requests::new(writer);
        let result = self.listen(keyd, &mut reader, &requests).await;
        // In this order, so that a handshake that fails finds the link gone, and tries the next.
        self.links.send_modify(|links| _ = links.remove(&keyd));
        requests.close();
        reader.hang_up();
        result
    }

    /// Does nothing for a process that is not a keyd.
    pub(crate) fn retire(&self, instance: Instance) {
        self.links.send_if_modified(|links| {
            let link = links.get_mut(&instance);
            link.map(|link| link.is_retired = true).is_some()
        });
    }

    async fn listen(
        &self,
        keyd: Instance,
        reader: &mut Reader<FromKeyd>,
        requests: &Arc<Requests>,
    ) -> Result<(), ChannelError> {
        let mut links = self.links.subscribe();
        let is_replaced = |links: &BTreeMap<Instance, Link>| {
            links.get(&keyd).is_some_and(|link| link.is_retired)
                && newest(links).is_some_and(|(newest, _)| newest != keyd)
        };
        while !(is_replaced(&links.borrow_and_update()) && requests.are_answered()) {
            let message = tokio::select! {
                message = reader.receive() => message?,
                _ = links.changed() => continue,
            };
            match message {
                FromKeyd::Signature(number, signature) => requests.answer(number, signature)?,
                FromKeyd::Certificates(listed) => {
                    let configs = Some(self.configure(Certificates::new(listed, requests)));
                    (self.links)
                        .send_modify(|links| links.entry(keyd).or_default().configs = configs);
                }
            }
        }
        Ok(())
    }

    /// Early data stays off, since a request in it can be replayed.
    fn configure(&self, certificates: Arc<Certificates>) -> Configs {
        #[allow(deprecated, reason = "for lacking post-quantum key exchange")]
        let provider = ring::default_provider();
        let mut config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .expect("ring has TLS 1.2 and 1.3")
            .with_no_client_auth()
            .with_cert_resolver(certificates);
        config.session_storage = Arc::new(NoServerSessionStorage {});
        // Each connection brings a new one. A second would cost both ends time in every handshake.
        config.send_tls13_tickets = 1;
        // It fails only without random numbers, and then so does every handshake.
        if let Some(ticketer) = self.ticketer.get_or_init(|| Ticketer::new().ok()) {
            config.ticketer = ticketer.clone();
        }
        PROTOCOLS.map(|protocols| {
            config.alpn_protocols = protocols.iter().map(|it| it.to_vec()).collect();
            config.clone().into()
        })
    }

    /// Waits while no keyd has sent its certificates. Cancel-safe.
    pub(super) async fn current(&self, offer: Offer) -> Arc<ServerConfig> {
        loop {
            if let Some((_, configs)) = newest(&self.links.borrow()) {
                return configs[offer as usize].clone();
            }
            let _ = self.links.subscribe().changed().await;
        }
    }

    pub(super) fn is_current(&self, offer: Offer, config: &Arc<ServerConfig>) -> bool {
        newest(&self.links.borrow()).is_some_and(|(_, it)| Arc::ptr_eq(&it[offer as usize], config))
    }

    pub(super) fn complain(&self) {
        if self.complaint.is_due() {
            tracing::warn!("TLS handshakes are failing: keyd is down, or cannot keep up");
        }
    }
}

fn newest(links: &BTreeMap<Instance, Link>) -> Option<(Instance, &Configs)> {
    (links.iter().rev()).find_map(|(&keyd, link)| Some((keyd, link.configs.as_ref()?)))
}
