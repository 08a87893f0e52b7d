//! A client's connection. The dispatcher keeps this for as long as the connection is open, whoever
//! is serving it.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::task::{Context, Poll};
use std::time::Duration;

use casemate_wire::{RequestId, Scheme, Socket};
use rustix::net::{SendFlags, Shutdown, shutdown};
use tokio::sync::watch;

use crate::tally::Share;

/// A closed connection's late bytes are read and dropped in rounds of this length.
const LINGER_ROUND: Duration = Duration::from_secs(1);
/// A dispatcher that is stopping does without these, or a client that merely kept its socket open
/// would have it killed.
const USUAL_ROUNDS: usize = 5;
/// The limit while the client is still taking its last response.
const MAX_ROUNDS: usize = 60;

/// Where a request comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Origin {
    pub address: SocketAddr,
    pub scheme: Scheme,
}

pub(crate) struct Client {
    pub socket: Socket,
    /// Of the connection. A balancer may name another for each request.
    pub origin: Origin,
    /// Of the next request.
    pub request: RequestId,
    /// Read from the socket, and not yet given to a service.
    pub unread: Vec<u8>,
    /// Whether the dispatcher is stopping.
    pub stopping: watch::Receiver<bool>,
    pub _seat: Share,
}

impl Client {
    /// Adds to `unread`, and tells how much. Zero is the end of the stream.
    pub(crate) fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        self.socket.poll_receive(cx, &mut self.unread)
    }

    /// What this takes may not be sent until [`Client::poll_flush`].
    pub(crate) fn poll_send(
        &mut self,
        cx: &mut Context<'_>,
        bytes: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.socket.poll_send(cx, bytes, SendFlags::empty())
    }

    pub(crate) fn poll_flush(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// Adds to `unread`. False if the client has no more to send. Cancel-safe.
    pub(crate) async fn read(&mut self) -> bool {
        let read = poll_fn(|cx| self.poll_receive(cx)).await;
        read.is_ok_and(|length| length > 0)
    }

    pub(crate) async fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let sent = poll_fn(|cx| self.poll_send(cx, &[IoSlice::new(bytes)])).await?;
            bytes = &bytes[sent..];
        }
        poll_fn(|cx| self.poll_flush(cx)).await
    }

    /// Takes the socket out of the epoll set, where a service's traffic would wake the dispatcher.
    pub(crate) fn stop_watching(&mut self) {
        self.socket = self.socket.clone();
    }

    /// Ends the connection, even if a service has kept its copy of the socket.
    pub(crate) fn close(self) {
        match self.socket.has_unsent() {
            true => drop(tokio::task::spawn_local(self.linger())),
            false => self.revoke(),
        }
    }

    /// Ends a connection on which the client may still be sending. Bytes that come to a closed
    /// socket reset the connection, and the client would lose the rest of the last response.
    pub(crate) async fn linger(mut self) {
        let _ = shutdown(&self.socket, Shutdown::Write);
        for round in 1..=MAX_ROUNDS {
            let discard = async {
                while self.read().await {
                    self.unread = Vec::new();
                }
            };
            let has_closed = tokio::time::timeout(LINGER_ROUND, discard).await.is_ok();
            let is_late = round >= USUAL_ROUNDS || *self.stopping.borrow();
            if has_closed || (is_late && !self.socket.has_unsent()) {
                break;
            }
        }
        self.revoke();
    }

    fn revoke(self) {
        // It fails only if the connection has already ended.
        let _ = shutdown(&self.socket, Shutdown::Both);
    }
}
