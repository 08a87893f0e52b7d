//! Reaching the server, with or without TLS, and asking it to cancel.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use rustix::net::sockopt;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpStream, UnixStream, lookup_host};
use tokio_postgres::CancelToken;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::Address;

/// A quiet connection is probed this often.
const KEEPALIVE: Duration = Duration::from_secs(5);

/// A connection is lost once the server's machine has acknowledged nothing for this long.
const SILENCE: Duration = Duration::from_secs(15);

/// For an address that is not the host's last, so that a dead one leaves time for the next.
const ADDRESS_WAIT: Duration = Duration::from_secs(1);

pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

pub(super) type Socket = Box<dyn Stream>;

/// The one server that a connection reached, of those that its host's name may stand for.
pub(super) enum Peer {
    Unix(String),
    Tcp(SocketAddr),
}

#[derive(Clone)]
pub(super) struct Tls {
    maker: MakeRustlsConnect,
    host: String,
}

impl Tls {
    /// An address with no roots gets one that trusts nobody, and is never used.
    pub(super) fn new(address: &Address) -> Result<Self, String> {
        let (mut store, mut name) = (RootCertStore::empty(), String::new());
        if let Address::Tcp {
            host,
            roots: Some(roots),
            ..
        } = address
        {
            let certificates = CertificateDer::pem_slice_iter(roots.as_bytes());
            let certificates: Result<Vec<_>, _> = certificates.collect();
            store.add_parsable_certificates(certificates.map_err(|error| error.to_string())?);
            if store.is_empty() {
                return Err("there is no certificate among them".to_owned());
            }
            name.clone_from(host);
        }
        #[allow(deprecated, reason = "for lacking post-quantum key exchange")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .with_root_certificates(store)
            .with_no_client_auth();
        Ok(Self {
            maker: MakeRustlsConnect::new(config),
            host: name,
        })
    }

    pub(super) fn connector(
        &self,
    ) -> io::Result<<MakeRustlsConnect as MakeTlsConnect<Socket>>::TlsConnect> {
        MakeTlsConnect::<Socket>::make_tls_connect(&mut self.maker.clone(), &self.host)
            .map_err(io::Error::other)
    }
}

pub(super) async fn dial(address: &Address) -> io::Result<(Socket, Peer)> {
    let peer = match address {
        Address::Unix(path) => Peer::Unix(path.clone()),
        Address::Tcp { host, port, .. } => {
            let mut found: Vec<_> = lookup_host((host.as_str(), *port)).await?.collect();
            let last = found.pop().ok_or(io::ErrorKind::HostUnreachable)?;
            for peer in found.into_iter().map(Peer::Tcp) {
                if let Ok(Ok(socket)) = tokio::time::timeout(ADDRESS_WAIT, peer.dial()).await {
                    return Ok((socket, peer));
                }
            }
            Peer::Tcp(last)
        }
    };
    Ok((peer.dial().await?, peer))
}

impl Peer {
    async fn dial(&self) -> io::Result<Socket> {
        match self {
            Self::Unix(path) => Ok(Box::new(UnixStream::connect(path).await?)),
            Self::Tcp(address) => {
                let socket = TcpStream::connect(address).await?;
                socket.set_nodelay(true)?;
                sockopt::set_socket_keepalive(&socket, true)?;
                sockopt::set_tcp_keepidle(&socket, KEEPALIVE)?;
                sockopt::set_tcp_keepintvl(&socket, KEEPALIVE)?;
                sockopt::set_tcp_user_timeout(&socket, SILENCE.as_millis() as u32)?;
                Ok(Box::new(socket))
            }
        }
    }

    /// When this succeeds, the session has been signalled: the request is no longer on its way.
    pub(super) async fn cancel(&self, token: &CancelToken, tls: &Tls) -> io::Result<()> {
        let socket: Socket = Box::new(UntilClosed(self.dial().await?));
        let sent = token.cancel_query_raw(socket, tls.connector()?).await;
        sent.map_err(io::Error::other)
    }
}

/// Its shutdown waits for the server's, which is the only answer that a cancel request gets.
/// tokio-postgres does not wait for it.
struct UntilClosed(Socket);

impl AsyncRead for UntilClosed {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl AsyncWrite for UntilClosed {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut bytes = [0; 256];
        loop {
            let mut buffer = ReadBuf::new(&mut bytes);
            match ready!(self.as_mut().poll_read(cx, &mut buffer)) {
                Ok(()) if !buffer.filled().is_empty() => {}
                // The server closes without reading the end of TLS, which makes a reset.
                Err(error) if error.kind() != io::ErrorKind::ConnectionReset => {
                    return Poll::Ready(Err(error));
                }
                _ => return Poll::Ready(Ok(())),
            }
        }
    }
}
