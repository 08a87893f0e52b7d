//! The database's machine: turns web hosts that log in into channels.

use std::io;
use std::net::IpAddr;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::Duration;

use casemate_child::meter::{Overhead, metered};
use casemate_wire::control::SecretBytes;
use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::lobby::Lobby;
use crate::login::{self, Token, Verdict};
use crate::throttle::Throttle;
use crate::{ServerTls, TOKEN_BYTES, bridge, tls};

/// For TLS and the login together.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// A client has one for each process of its service, on each web host.
const MAX_CONNECTIONS_PER_CLIENT: usize = 1024;
/// After a failed accept, which would fail again at once if descriptors have run out.
const PAUSE: Duration = Duration::from_millis(50);

pub struct Acceptor {
    tls: TlsAcceptor,
    tokens: Vec<Token>,
    /// In the order of `tokens`.
    clients: Vec<Client>,
    pub(crate) max_connections: usize,
    failed_handshakes: Throttle,
    refused_logins: Throttle,
}

struct Client {
    name: String,
    /// Each of its connections holds a clone.
    seats: Rc<()>,
    log: Throttle,
}

impl Acceptor {
    /// `tokens` has each client's name and its [`TOKEN_BYTES`] bytes.
    pub fn new(tls: &ServerTls, tokens: Vec<(String, SecretBytes)>) -> Result<Self, String> {
        let mut acceptor = Self {
            tls: tls::acceptor(tls)?,
            tokens: Vec::new(),
            clients: Vec::new(),
            max_connections: MAX_CONNECTIONS_PER_CLIENT,
            failed_handshakes: Throttle::default(),
            refused_logins: Throttle::default(),
        };
        for (name, bytes) in tokens {
            let Some(token) = Token::new(&bytes) else {
                return Err(format!(
                    "the token of client `{name}` is not {TOKEN_BYTES} bytes\n\
                     help: make one with `casemate keygen token FILE`"
                ));
            };
            if let Some(place) = token.place_among(&acceptor.tokens) {
                return Err(format!(
                    "clients `{}` and `{name}` have the same token\n\
                     help: make one for each with `casemate keygen token FILE`",
                    acceptor.clients[place].name
                ));
            }
            let (seats, log) = Default::default();
            acceptor.tokens.push(token);
            acceptor.clients.push(Client { name, seats, log });
        }
        Ok(acceptor)
    }

    /// Gives `attach` the name of each client that logs in, and the end of its channel.
    ///
    /// It never returns. Dropping it stops accepting and ends the handshakes in progress, whose
    /// peers try again. Those who have logged in keep their connections.
    pub async fn run(self, listener: OwnedFd, attach: impl Fn(&str, OwnedFd) + 'static) {
        let shared = Rc::new((self, attach));
        let (failed_accepts, evictions) = <(Throttle, Throttle)>::default();
        let mut lobby = Lobby::default();
        let listener = loop {
            match register(&listener) {
                Ok(listener) => break listener,
                Err(error) => failed_accepts.warn(format_args!("cannot listen: {error}")),
            };
            sleep(PAUSE).await;
        };
        loop {
            let (stream, address) = match listener.accept().await {
                Ok((stream, address)) => (stream, address.ip().to_canonical()),
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => continue,
                Err(error) => {
                    failed_accepts.warn(format_args!("cannot accept a connection: {error}"));
                    sleep(PAUSE).await;
                    continue;
                }
            };
            let shared = shared.clone();
            let handshake = spawn_local(async move {
                let (acceptor, attach) = &*shared;
                let greeting = timeout(HANDSHAKE_TIMEOUT, acceptor.greet(stream, address, attach));
                if let Err(error) = metered(Overhead::Tls, greeting)
                    .await
                    .unwrap_or_else(|late| Err(late.into()))
                {
                    let line = format_args!("a connection from {address} did not log in: {error}");
                    acceptor.failed_handshakes.warn(line);
                }
            });
            if let Some(source) = lobby.enter(address, handshake) {
                evictions.warn(format_args!(
                    "too many connections have not logged in, so one from {source} was closed\n\
                     help: let only the web hosts reach this port"
                ));
            }
            // So that a flood of connections takes turns with the handshakes and the calls.
            tokio::task::yield_now().await;
        }
    }

    async fn greet(
        &self,
        stream: TcpStream,
        address: IpAddr,
        attach: &impl Fn(&str, OwnedFd),
    ) -> io::Result<()> {
        bridge::tune(&stream)?;
        let mut stream = self.tls.accept(stream).await?;
        let token = login::read_token(&mut stream).await?;
        let client = match self.judge(token, address) {
            Ok(client) => client,
            Err(verdict) => return login::answer(&mut stream, verdict).await,
        };
        let seat = client.seats.clone();
        let (local, end) = bridge::pair()?;
        login::answer(&mut stream, Verdict::Welcome).await?;
        // Nothing waits from here on, so a peer that was welcomed is never evicted.
        let name = client.name.clone();
        tracing::debug!("client `{name}` logged in from {address}");
        attach(&name, end);
        spawn_local(async move {
            if let Err(error) = metered(Overhead::Channels, bridge::run(stream, local)).await {
                tracing::debug!("lost client `{name}` at {address}: {error}");
            }
            drop(seat);
        });
        Ok(())
    }

    fn judge(&self, token: Option<Token>, address: IpAddr) -> Result<&Client, Verdict> {
        let Some(token) = token else {
            self.failed_handshakes.warn(format_args!(
                "a connection from {address} does not speak this version of Casemate's login\n\
                 help: if that is a web host, upgrade the older of the two machines"
            ));
            return Err(Verdict::Foreign);
        };
        let Some(place) = token.place_among(&self.tokens) else {
            self.refused_logins.warn(format_args!(
                "refused a login from {address}, whose token is no client's\n\
                 help: if that is a web host, its service's `tokens` must hold a client's `token`"
            ));
            return Err(Verdict::UnknownToken);
        };
        let client = &self.clients[place];
        if Rc::strong_count(&client.seats) > self.max_connections {
            client.log.warn(format_args!(
                "refused a login from {address}, as client `{}` has {} connections\n\
                 help: give some web hosts a client of their own, or change the token if it has leaked",
                client.name, self.max_connections
            ));
            return Err(Verdict::TooManyConnections);
        }
        Ok(client)
    }
}

fn register(listener: &OwnedFd) -> io::Result<TcpListener> {
    fcntl_setfl(listener, fcntl_getfl(listener)? | OFlags::NONBLOCK)?;
    TcpListener::from_std(listener.try_clone()?.into())
}
