//! Requests to the ACME server, each on a connection of its own, with limits on time and size.

use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::{HOST, RETRY_AFTER};
use http::{HeaderValue, Request, Response, StatusCode, Uri};
use http_body_util::{BodyExt, Limited};
use hyper_util::rt::TokioIo;
use instant_acme::{BodyWrapper, BytesResponse, Error, HttpClient, Problem};
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::failure::Failure;

/// For each of the server's addresses.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_BODY: usize = 128 * 1024;

const CHECK_NETWORK: &str =
    "check `directory` under [acme], and that this host can resolve its name and connect to it";

#[derive(Clone)]
pub(crate) struct Https {
    connector: TlsConnector,
    /// The library does not pass on the `Retry-After` of a refusal.
    hold: Arc<Mutex<Option<Duration>>>,
}

impl Https {
    /// `roots` is PEM.
    pub(crate) fn new(roots: &[u8]) -> Result<Self, Failure> {
        let mut store = RootCertStore::empty();
        let sections = pem::parse_many(roots).unwrap_or_default();
        store.add_parsable_certificates(sections.iter().map(|it| it.contents().into()));
        if store.is_empty() {
            return Err(Failure::new(
                "there is no authority's certificate to check the ACME server against",
                "`ca` under [acme] must be a PEM file, in UTF-8; without `ca`, install the host's ca-certificates",
            ));
        }
        #[allow(deprecated, reason = "for lacking post-quantum key exchange")]
        let provider = rustls::crypto::ring::default_provider();
        let config = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .expect("ring has them")
            .with_root_certificates(store)
            .with_no_client_auth();
        Ok(Self {
            connector: Arc::new(config).into(),
            hold: Arc::default(),
        })
    }

    /// How long the server has asked to be left alone, if it has since that was last taken.
    pub(crate) fn hold(&self) -> Option<Duration> {
        *self.hold.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn take_hold(&self) -> Option<Duration> {
        let mut hold = self.hold.lock().unwrap_or_else(PoisonError::into_inner);
        hold.take()
    }

    async fn exchange(
        &self,
        mut request: Request<BodyWrapper<Bytes>>,
    ) -> Result<Response<Bytes>, Failure> {
        let url = request.uri().clone();
        let failed = |error: &dyn std::fmt::Display| {
            Failure::new(format_args!("cannot reach {url}: {error}"), CHECK_NETWORK)
        };
        let (Some("https"), Some(authority)) = (url.scheme_str(), url.authority()) else {
            return Err(failed(&"it is not an https URL"));
        };
        let host = authority.host().trim_matches(['[', ']']);
        let name = ServerName::try_from(host.to_owned()).map_err(|error| failed(&error))?;
        let socket = connect(host, authority.port_u16().unwrap_or(443)).await;
        let socket = socket.map_err(|error| failed(&error))?;
        let stream = self.connector.connect(name, socket).await.map_err(|error| {
            Failure::new(
                format_args!("cannot make a TLS connection to {authority}: {error}"),
                "check the host's clock; for a private server, name its authority's certificate in `ca` under [acme]",
            )
        })?;

        let field = HeaderValue::from_str(authority.as_str()).map_err(|error| failed(&error))?;
        request.headers_mut().insert(HOST, field);
        *request.uri_mut() = (url.path_and_query().cloned()).map_or_else(Uri::default, Uri::from);
        let opened = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await;
        let (mut sender, connection) = opened.map_err(|error| failed(&error))?;
        // The connection ends when the sender is dropped.
        let read = async move {
            let (head, body) = sender.send_request(request).await?.into_parts();
            let body = Limited::new(body, MAX_BODY).collect().await?.to_bytes();
            Ok::<_, Box<dyn std::error::Error + Send + Sync>>(Response::from_parts(head, body))
        };
        tokio::join!(read, connection)
            .0
            .map_err(|error| failed(&error))
    }
}

impl HttpClient for Https {
    fn request(
        &self,
        request: Request<BodyWrapper<Bytes>>,
    ) -> Pin<Box<dyn Future<Output = Result<BytesResponse, Error>> + Send>> {
        let this = self.clone();
        Box::pin(async move {
            let url = request.uri().clone();
            let silent = format!("{url} did not answer in time");
            let answered = timeout(REQUEST_TIMEOUT, this.exchange(request)).await;
            let response = (answered.unwrap_or_else(|_| Err(Failure::new(silent, CHECK_NETWORK))))
                .map_err(|failure| Error::Other(failure.into()))?;
            if let Some(wait) = retry_after(&response, SystemTime::now()) {
                *this.hold.lock().unwrap_or_else(PoisonError::into_inner) = Some(wait);
            }
            if let Some(problem) = trouble(&url, &response) {
                return Err(problem.into());
            }
            let (parts, body) = response.into_parts();
            let body = Box::new(body);
            Ok(BytesResponse { parts, body })
        })
    }
}

/// An address that never answers, as IPv6 does on some networks, must not hide the others.
async fn connect(host: &str, port: u16) -> std::io::Result<TcpStream> {
    let mut latest = std::io::Error::other("the name has no address");
    for address in lookup_host((host, port)).await? {
        match timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await {
            Ok(Ok(socket)) => return socket.set_nodelay(true).map(|()| socket),
            Ok(Err(error)) => latest = error,
            Err(elapsed) => latest = elapsed.into(),
        }
    }
    Err(latest)
}

/// An outage or a rate limit. The library would take one at the directory, or one that a proxy words
/// as a page, for a server that does not speak ACME.
fn trouble(url: &Uri, response: &Response<Bytes>) -> Option<Problem> {
    let status = response.status();
    let kind = match status.as_u16() {
        429 => "rateLimited",
        500.. => "serverInternal",
        _ => return None,
    };
    let said = serde_json::from_slice::<Problem>(response.body()).ok();
    let mut problem = said
        .filter(|it| it.r#type.is_some())
        .unwrap_or_else(|| Problem {
            r#type: Some(kind.to_owned()),
            detail: Some(format!("{status} from {url}")),
            status: None,
            subproblems: Vec::new(),
        });
    problem.status = Some(status.as_u16());
    Some(problem)
}

fn retry_after<B>(response: &Response<B>, now: SystemTime) -> Option<Duration> {
    let refusals = [
        StatusCode::TOO_MANY_REQUESTS,
        StatusCode::SERVICE_UNAVAILABLE,
    ];
    let field = response.headers().get(RETRY_AFTER)?.to_str().ok()?;
    let wait = match field.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => (httpdate::parse_http_date(field).ok()?.duration_since(now)).ok()?,
    };
    refusals.contains(&response.status()).then_some(wait)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_refusal_asks_for_a_wait() {
        let wait = |status: u16, field| {
            let response = Response::builder()
                .status(status)
                .header(RETRY_AFTER, field);
            retry_after(&response.body(()).unwrap(), SystemTime::UNIX_EPOCH).map(|it| it.as_secs())
        };
        assert_eq!(wait(429, "90"), Some(90));
        assert_eq!(wait(503, "Thu, 01 Jan 1970 01:00:00 GMT"), Some(3600));
        assert_eq!(wait(429, "soon"), None);
        assert_eq!(wait(200, "3"), None);
    }

    #[test]
    fn roots_without_a_certificate_are_refused() {
        let failure = Https::new(b"not PEM").err().unwrap();
        assert!(failure.0.contains("`ca` under [acme]"));
    }
}
