//! HTTP/2 frame by frame, for what a proper client would not send.

use std::net::SocketAddr;

use crate::tls::{TlsClient, offering};

pub(super) const DATA: u8 = 0;
pub(super) const HEADERS: u8 = 1;
pub(super) const RESET: u8 = 3;
const SETTINGS: u8 = 4;
pub(super) const PING: u8 = 6;
pub(super) const GO_AWAY: u8 = 7;
const WINDOW_UPDATE: u8 = 8;

pub(super) const END_STREAM: u8 = 1;
pub(super) const ACK: u8 = 1;
const END_HEADERS: u8 = 4;

pub(super) struct Frames(TlsClient);

#[derive(Debug)]
pub(super) struct Frame {
    pub kind: u8,
    pub stream: u32,
    pub payload: Vec<u8>,
}

impl Frames {
    #[track_caller]
    pub(super) fn connect(address: SocketAddr) -> Self {
        let mut client = TlsClient::open(address, "site.test", &offering(&["h2"])).unwrap();
        client.send(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
        client.send(frame(SETTINGS, 0, 0, &[]));
        Self(client)
    }

    /// The site may have closed, which the next read shows.
    pub(super) fn send(&mut self, frames: &[Vec<u8>]) {
        let _ = self.0.try_send(frames.concat());
    }

    /// `None` at the end of the connection.
    pub(super) fn next(&mut self) -> Option<Frame> {
        let head = match self.0.bytes(9) {
            Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => return None,
            head => head.expect("the site answers or closes"),
        };
        let length = u32::from_be_bytes([0, head[0], head[1], head[2]]);
        Some(Frame {
            kind: head[3],
            stream: u32::from_be_bytes(head[5..].try_into().unwrap()),
            payload: self.0.bytes(length as usize).unwrap(),
        })
    }

    /// Passes over frames of other kinds.
    #[track_caller]
    pub(super) fn next_of(&mut self, kinds: &[u8]) -> Frame {
        let found = std::iter::from_fn(|| self.next()).find(|it| kinds.contains(&it.kind));
        found.expect("the connection is open")
    }
}

impl Frame {
    /// Of a reset or a GOAWAY.
    pub(super) fn reason(&self) -> h2::Reason {
        let at = if self.kind == GO_AWAY { 4 } else { 0 };
        u32::from_be_bytes(self.payload[at..at + 4].try_into().unwrap()).into()
    }
}

pub(super) fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u32).to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// Each name and value is short, and is sent as it is.
pub(super) fn headers(stream: u32, flags: u8, fields: &[(&str, &str)]) -> Vec<u8> {
    let mut block = Vec::new();
    for (name, value) in fields {
        block.push(0);
        for text in [name, value] {
            block.push(i8::try_from(text.len()).unwrap() as u8);
            block.extend(text.bytes());
        }
    }
    frame(HEADERS, flags | END_HEADERS, stream, &block)
}

pub(super) fn pseudo<'a>(method: &'a str, path: &'a str) -> Vec<(&'a str, &'a str)> {
    vec![
        (":method", method),
        (":scheme", "https"),
        (":authority", "site.test"),
        (":path", path),
    ]
}

pub(super) fn get(stream: u32, path: &str) -> Vec<u8> {
    headers(stream, END_STREAM, &pseudo("GET", path))
}

/// Adds to the connection's window.
pub(super) fn widen(bytes: u32) -> Vec<u8> {
    frame(WINDOW_UPDATE, 0, 0, &bytes.to_be_bytes())
}

pub(super) fn cancel(stream: u32) -> Vec<u8> {
    frame(
        RESET,
        0,
        stream,
        &u32::from(h2::Reason::CANCEL).to_be_bytes(),
    )
}
