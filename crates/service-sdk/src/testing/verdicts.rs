//! Plays a dispatcher that relays a request: its head to a filter, or a call to its callee.

use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::task::{Context, Poll};

use axum::body::{Body, Bytes, HttpBody};
use axum::http::header::CONTENT_LENGTH;
use axum::http::{Request, Response};
use axum::response::IntoResponse;
use casemate_wire::handoff::{FromService, ToService};
use casemate_wire::relay::{self, Down, Piece, Stream, Up};
use casemate_wire::{Reader, Writer};
use hyper::body::Frame;
use tokio::sync::mpsc;

use super::Mistake;
use super::dispatcher::STOPPED;
use crate::Verdict;

/// A channel that carries one stream.
pub(super) struct Link {
    writer: Writer<ToService>,
    reader: Reader<FromService>,
    /// Of the request's body.
    unsent: Bytes,
    credit: usize,
}

/// The head that a client would send.
pub(super) fn head_of(request: &Request<Body>) -> Vec<u8> {
    let mut fields =
        relay::Fields(format!("{} {} HTTP/1.1\r\n", request.method(), request.uri()).into());
    for (name, value) in request.headers() {
        fields.push(name.as_str(), value.as_bytes());
    }
    let is_framed =
        ["content-length", "transfer-encoding"].map(|name| request.headers().contains_key(name));
    match request.body().size_hint().exact() {
        _ if is_framed.contains(&true) => {}
        Some(0) => {}
        Some(length) => fields.push("content-length", length.to_string().as_bytes()),
        None => fields.push("transfer-encoding", b"chunked"),
    }
    [&fields.0[..], b"\r\n"].concat()
}

impl Link {
    pub(super) fn new(end: OwnedFd, body: Bytes) -> Self {
        let (writer, reader) = casemate_wire::open(end);
        Self {
            writer,
            reader,
            unsent: body,
            credit: relay::WINDOW,
        }
    }

    /// The filter's answer, or its verdict as a response.
    pub(super) async fn ask(
        self,
        context: casemate_wire::Context,
        head: Vec<u8>,
    ) -> Result<Response<Body>, Mistake> {
        let request = relay::Request {
            context,
            head,
            is_http_2: false,
            has_body: false,
            is_for_verdict: true,
            call: None,
        };
        self.relay(request).await
    }

    pub(super) async fn relay(
        mut self,
        request: relay::Request,
    ) -> Result<Response<Body>, Mistake> {
        let (head, first) = match self.exchange(Down::Open(request)).await {
            Some(Up::Pass) => return Ok(Verdict::Pass.into_response()),
            Some(Up::Close) => return Ok(Verdict::Close.into_response()),
            Some(Up::Respond(head, first)) => (head, first),
            Some(_) => {
                return Err(format!(
                    "{CUT_SHORT}\nhelp: see the service's output, above"
                ));
            }
            None => return Err(STOPPED.to_owned()),
        };
        let mut response = Response::builder().status(head.status);
        for line in head.fields.0.split(|&byte| byte == b'\n') {
            if let Some(colon) = memchr::memchr(b':', line) {
                response = response.header(&line[..colon], line[colon + 1..].trim_ascii());
            }
        }
        if let Some(length) = head.length {
            response = response.header(CONTENT_LENGTH, length);
        }
        let (sender, pieces) = mpsc::channel(1);
        tokio::spawn(self.pass_on(first, sender));
        let response = response.body(Body::new(Pieces(pieces)));
        response.map_err(|error| error.to_string())
    }

    async fn exchange(&mut self, frame: Down) -> Option<Up> {
        self.push(frame)?;
        loop {
            let bytes = self
                .unsent
                .split_to(self.credit.min(self.unsent.len()))
                .to_vec();
            if !bytes.is_empty() {
                self.credit -= bytes.len();
                let is_last = self.unsent.is_empty();
                self.push(Down::Data(Piece { bytes, is_last }))?;
            }
            self.writer.flush().await.ok()?;
            match self.reader.receive().await.ok()? {
                FromService::Relay(_, Up::Credit(more)) => self.credit += more as usize,
                FromService::Relay(_, Up::Continue) | FromService::Demote(_) => {}
                FromService::Relay(_, frame) => return Some(frame),
                FromService::End { .. } => return None,
            }
        }
    }

    fn push(&mut self, frame: Down) -> Option<()> {
        let message = ToService::Relay(Stream(0), frame);
        self.writer.push(&message, None).ok()
    }

    /// Dropping the body closes the channel, which cancels the stream.
    async fn pass_on(
        mut self,
        mut piece: Piece,
        sender: mpsc::Sender<Result<Bytes, &'static str>>,
    ) {
        loop {
            let credit = Down::Credit(piece.bytes.len() as u32);
            if sender.send(Ok(piece.bytes.into())).await.is_err() || piece.is_last {
                return;
            }
            piece = tokio::select! {
                frame = self.exchange(credit) => match frame {
                    Some(Up::Data(piece)) => piece,
                    _ => return drop(sender.send(Err(CUT_SHORT)).await),
                },
                () = sender.closed() => return,
            };
        }
    }
}

const CUT_SHORT: &str = "the answer was cut short";

struct Pieces(mpsc::Receiver<Result<Bytes, &'static str>>);

impl HttpBody for Pieces {
    type Data = Bytes;
    type Error = &'static str;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        self.0.poll_recv(cx).map_ok(Frame::data)
    }
}
