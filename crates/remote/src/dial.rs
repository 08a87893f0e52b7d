//! A web host connects to the remote proxy, and logs in.

use std::io::{self, ErrorKind};
use std::time::Duration;

use rustls::pki_types::ServerName;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::login::{self, Token, Verdict};
use crate::{ForwardSettings, bridge, tls};

/// From the name's look-up to the verdict.
const DIAL_TIMEOUT: Duration = Duration::from_secs(3);
/// For each of a name's addresses but the last, so that a dead one leaves time for the next.
const ADDRESS_TIMEOUT: Duration = Duration::from_secs(1);
/// The waits before each new try, when a handshake is cut short. A proxy that is stopping or
/// crowded does that, and no call has been sent yet.
const RETRIES: [Duration; 3] = [
    Duration::from_millis(10),
    Duration::from_millis(50),
    Duration::from_millis(250),
];

pub(crate) type Stream = TlsStream<TcpStream>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum DialError {
    #[error(
        "{0}\nhelp: check that Casemate runs there, and that its `listen` address can be reached"
    )]
    Unreachable(io::Error),
    #[error("its certificate {0}")]
    Certificate(&'static str),
    #[error(
        "the service has no valid token\n\
         help: make one with `casemate keygen token FILE`, and name its secret in the service's `tokens`"
    )]
    NoToken,
    #[error(
        "it refused the service's token\n\
         help: the secret in the service's `tokens` must be the same as a client's `token` on the \
         database's machine; reload both after a change"
    )]
    Refused,
    #[error(
        "the service's token has too many connections\n\
         help: give this host a client of its own on the database's machine"
    )]
    Crowded,
    #[error(
        "it does not speak this version of Casemate's login\n\
         help: check the port in the database's `url`, or upgrade the older of the two machines"
    )]
    Foreign,
}

impl From<io::Error> for DialError {
    fn from(error: io::Error) -> Self {
        match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(why)) => Self::Certificate(tls::explain(why)),
            Some(_) => Self::Foreign,
            None => Self::Unreachable(error),
        }
    }
}

pub(crate) struct Dialer {
    pub(crate) settings: ForwardSettings,
    name: ServerName<'static>,
    tls: TlsConnector,
}

impl Dialer {
    pub(crate) fn new(settings: ForwardSettings) -> Result<Self, String> {
        let name = ServerName::try_from(settings.host.clone()).map_err(|_| {
            format!(
                "{:?} is not a host name or an IP address\n\
                 help: write the database's `url` as casemate://HOST:PORT",
                settings.host
            )
        })?;
        let tls = tls::connector(&settings.roots)?;
        Ok(Self {
            settings,
            name,
            tls,
        })
    }

    pub(crate) async fn dial(&self, token: Option<&Token>) -> Result<Stream, DialError> {
        let token = token.ok_or(DialError::NoToken)?;
        let tries = async {
            for wait in RETRIES {
                match self.log_in(token).await {
                    Err(DialError::Unreachable(error)) if is_cut_short(&error) => sleep(wait).await,
                    result => return result,
                }
            }
            self.log_in(token).await
        };
        let result = timeout(DIAL_TIMEOUT, tries).await;
        result.unwrap_or_else(|late| Err(DialError::Unreachable(late.into())))
    }

    async fn log_in(&self, token: &Token) -> Result<Stream, DialError> {
        let stream = self.connect().await?;
        bridge::tune(&stream)?;
        let mut stream = self.tls.connect(self.name.clone(), stream).await?;
        match login::present(&mut stream, token).await? {
            Verdict::Welcome => Ok(stream),
            Verdict::UnknownToken => Err(DialError::Refused),
            Verdict::TooManyConnections => Err(DialError::Crowded),
            Verdict::Foreign => Err(DialError::Foreign),
        }
    }

    async fn connect(&self) -> io::Result<TcpStream> {
        let ForwardSettings { host, port, .. } = &self.settings;
        let addresses: Vec<_> = lookup_host((host.as_str(), *port)).await?.collect();
        let Some((last, others)) = addresses.split_last() else {
            return Err(io::Error::other("its name has no address"));
        };
        for address in others {
            if let Ok(Ok(stream)) = timeout(ADDRESS_TIMEOUT, TcpStream::connect(address)).await {
                return Ok(stream);
            }
        }
        TcpStream::connect(last).await
    }
}

fn is_cut_short(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe
    )
}
