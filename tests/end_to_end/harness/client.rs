//! HTTP/1.1 on a raw socket. It sends exactly what it is given, and takes exactly one response at a
//! time, so a stray or missing byte fails whatever is read next.

use std::fs;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};

use super::wait::PATIENCE;
use super::{request, wait_for};

pub(crate) struct Client(BufReader<TcpStream>);

#[derive(Debug)]
pub(crate) struct Response {
    pub status: u16,
    pub body: Vec<u8>,
    fields: Vec<(String, String)>,
}

impl From<TcpStream> for Client {
    fn from(socket: TcpStream) -> Self {
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(socket))
    }
}

impl Client {
    #[track_caller]
    pub(crate) fn connect(address: SocketAddr) -> Self {
        assert!(address.ip().is_loopback());
        Self::from(TcpStream::connect(address).expect("the site accepts a connection"))
    }

    pub(crate) fn socket(&self) -> &TcpStream {
        self.0.get_ref()
    }

    /// The other end, as [`Process::descriptors`](super::Process::descriptors) names it.
    #[track_caller]
    pub(crate) fn server_socket(&self) -> String {
        let port = |address: io::Result<SocketAddr>| format!(":{:04X}", address.unwrap().port());
        let server = port(self.socket().peer_addr());
        let client = port(self.socket().local_addr());
        wait_for("the connection to be accepted", || {
            let table = fs::read_to_string("/proc/net/tcp").unwrap();
            table.lines().skip(1).find_map(|line| {
                let words: Vec<_> = line.split_whitespace().collect();
                let (local, remote, inode) = (words[1], words[2], words[9]);
                let is_ours = local.ends_with(&server) && remote.ends_with(&client);
                (is_ours && inode != "0").then(|| format!("socket:[{inode}]"))
            })
        })
    }

    #[track_caller]
    pub(crate) fn send(&mut self, bytes: impl AsRef<[u8]>) {
        let sent = self.socket().write_all(bytes.as_ref());
        sent.expect("the site takes the request");
    }

    pub(crate) fn finish_sending(&mut self) {
        self.socket().shutdown(Shutdown::Write).unwrap();
    }

    #[track_caller]
    pub(crate) fn ask(&mut self, request: impl AsRef<[u8]>) -> Response {
        self.send(request);
        self.response()
    }

    /// Sends the head of a POST, and returns when its handler is waiting for the `length` bytes.
    #[track_caller]
    pub(crate) fn begin_post(&mut self, target: &str, length: usize) {
        let fields = ["Expect: 100-continue", &format!("Content-Length: {length}")];
        self.send(request("POST", target, &fields));
        assert_eq!(self.head().status, 100);
    }

    #[track_caller]
    pub(crate) fn response(&mut self) -> Response {
        let mut response = self.head();
        if response.field("transfer-encoding") == Some("chunked") {
            while let Some(chunk) = self.chunk() {
                response.body.extend(chunk);
            }
        } else if let Some(length) = response.field("content-length") {
            response.body = self.bytes(length.parse().unwrap());
        } else {
            let read = self.0.read_to_end(&mut response.body);
            read.expect("a body with no length ends with the connection");
        }
        response
    }

    /// A response without its body: all that there is for HEAD, or for a status below 200.
    #[track_caller]
    pub(crate) fn head(&mut self) -> Response {
        let mut head = self.line();
        assert!(head.starts_with("HTTP/1."), "not a response: {head:?}");
        while !head.ends_with("\r\n\r\n") {
            head += &self.line();
        }
        let mut fields = [httparse::EMPTY_HEADER; 32];
        let mut parsed = httparse::Response::new(&mut fields);
        assert!(parsed.parse(head.as_bytes()).unwrap().is_complete());
        let fields = parsed.headers.iter().map(|field| {
            let value = String::from_utf8_lossy(field.value).into_owned();
            (field.name.to_ascii_lowercase(), value)
        });
        Response {
            status: parsed.code.unwrap(),
            body: Vec::new(),
            fields: fields.collect(),
        }
    }

    /// The next part of a chunked body. `None` at its end.
    #[track_caller]
    pub(crate) fn chunk(&mut self) -> Option<Vec<u8>> {
        let length = usize::from_str_radix(self.line().trim_end(), 16).expect("a chunk's size");
        let chunk = self.bytes(length);
        assert_eq!(self.line(), "\r\n");
        (length > 0).then_some(chunk)
    }

    #[track_caller]
    pub(crate) fn bytes(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        self.0.read_exact(&mut bytes).expect("the site sends more");
        bytes
    }

    /// The site must close in good order, with no reset and nothing more to say.
    #[track_caller]
    pub(crate) fn expect_close(&mut self) {
        let rest = self.0.fill_buf().expect("the site closes the connection");
        assert_eq!(String::from_utf8_lossy(rest), "");
    }

    /// Whether the connection is open, with nothing to read so far.
    pub(crate) fn is_silent(&mut self) -> bool {
        self.socket().set_nonblocking(true).unwrap();
        let error = self.0.fill_buf().err();
        self.socket().set_nonblocking(false).unwrap();
        error.is_some_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    #[track_caller]
    fn line(&mut self) -> String {
        let mut line = String::new();
        self.0.read_line(&mut line).expect("the site answers");
        assert!(line.ends_with('\n'), "the connection closed after {line:?}");
        line
    }
}

impl Response {
    /// `name` is in lowercase.
    pub(crate) fn field(&self, name: &str) -> Option<&str> {
        let found = self.fields.iter().find(|(known, _)| known == name);
        found.map(|(_, value)| value.as_str())
    }

    /// The test service that answered. `None` for the dispatcher.
    pub(crate) fn service(&self) -> Option<&str> {
        self.field("x-service")
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// The body of a response that must be a 200.
    #[track_caller]
    pub(crate) fn ok(&self) -> String {
        assert_eq!(self.status, 200, "{}", self.text());
        self.text()
    }
}
