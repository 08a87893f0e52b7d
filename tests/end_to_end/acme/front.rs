//! A proxy before Pebble, named `localhost`, that spoils the requests that a test chooses.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ClientConnection, ServerConfig, ServerConnection, StreamOwned};

use super::pebble::{Pebble, Port, provider, trusting};

pub(super) enum Fault {
    /// In Pebble's place: the status and any fields, and the body.
    Answer(&'static str, &'static str),
    /// Pebble has the request, and its answer is lost.
    Cut,
}

pub(super) struct Front {
    port: u16,
    pebble: SocketAddr,
    server: Arc<ServerConfig>,
    client: Arc<ClientConfig>,
    faults: Mutex<VecDeque<(&'static str, Fault)>>,
}

impl Front {
    /// Each fault in turn befalls the next request whose path begins so.
    pub(super) fn start<const N: usize>(
        pebble: &Pebble,
        faults: [(&'static str, Fault); N],
    ) -> Arc<Self> {
        let own = pebble.authority.issue(&["localhost"]);
        let chain = CertificateDer::from_pem_slice(own.certificate.as_bytes()).unwrap();
        let key = PrivateKeyDer::from_pem_slice(own.private_key.as_bytes()).unwrap();
        let server = ServerConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![chain], key);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let front = Arc::new(Self {
            port: listener.local_addr().unwrap().port(),
            pebble: pebble.address(Port::Directory),
            server: server.unwrap().into(),
            client: trusting(&pebble.authority.pem()).into(),
            faults: Mutex::new(faults.into()),
        });
        let shared = front.clone();
        // acmed makes one request at a time, each on a connection of its own.
        thread::spawn(move || {
            listener
                .incoming()
                .flatten()
                .for_each(|it| _ = shared.serve(it))
        });
        front
    }

    /// Pebble's config, with this in its place.
    pub(super) fn config(&self, pebble: &Pebble) -> String {
        let own = format!("localhost:{}", self.port);
        (pebble.config(&["site.test"])).replace(&self.pebble.to_string(), &own)
    }

    pub(super) fn faults_left(&self) -> usize {
        self.faults.lock().unwrap().len()
    }

    fn serve(&self, socket: TcpStream) -> io::Result<()> {
        let session = ServerConnection::new(self.server.clone()).unwrap();
        let mut acmed = BufReader::new(StreamOwned::new(session, socket));
        let mut head = String::new();
        while acmed.read_line(&mut head)? > "\r\n".len() {}
        let length = (head.lines()).find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.map_or(0, |it| it.parse().unwrap())];
        acmed.read_exact(&mut body)?;

        let path = head.split(' ').nth(1).ok_or(io::ErrorKind::UnexpectedEof)?;
        let fault = {
            let mut faults = self.faults.lock().unwrap();
            let is_due = (faults.front()).is_some_and(|(start, _)| path.starts_with(start));
            is_due.then(|| faults.pop_front().unwrap().1)
        };
        let answer = match fault {
            None => self.forward(&head, &body)?,
            Some(Fault::Cut) => return self.forward(&head, &body).map(drop),
            Some(Fault::Answer(status, body)) => format!(
                "HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            )
            .into(),
        };
        acmed.get_mut().write_all(&answer)?;
        acmed.get_mut().flush()
    }

    /// Pebble makes its URLs from `Host`, so they lead back here.
    fn forward(&self, head: &str, body: &[u8]) -> io::Result<Vec<u8>> {
        let session = ClientConnection::new(self.client.clone(), self.pebble.ip().into()).unwrap();
        let mut pebble = StreamOwned::new(session, TcpStream::connect(self.pebble)?);
        let head = head.replacen("\r\n", "\r\nConnection: close\r\n", 1);
        pebble.write_all(&[head.as_bytes(), body].concat())?;
        let mut answer = Vec::new();
        pebble.read_to_end(&mut answer).map(|_| answer)
    }
}
