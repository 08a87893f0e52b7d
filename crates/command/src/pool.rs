//! Connections to the server: new ones as its backlog allows, and a few kept for the next request.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use casemate_child::meter::{Overhead, metered};
use casemate_wire::relay::WINDOW;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::Mutex;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::failure::Failure;
use crate::socket::Socket;
use crate::upload::Upload;

const MAX_OPEN: usize = 8192;
/// Of those, so that tunnels leave room for requests.
const MAX_TUNNELS: usize = 7168;
const MAX_IDLE: usize = 64;
/// Less than servers wait before they close an idle connection: gunicorn's 2 s is the least.
const IDLE: Duration = Duration::from_secs(1);
/// The kernel does not say when a full backlog has room.
const BETWEEN_TRIES: Duration = Duration::from_millis(1);
/// A new connection with no response for longer may be waiting for a thread that a kept one holds.
const PATIENCE: Duration = Duration::from_millis(5);
const MAX_RESPONSE_FIELDS: usize = 256;

const PROBE: &[u8] = b"OPTIONS * HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n";

/// Counts its clones.
#[derive(Clone, Default)]
pub(crate) struct Tally(Rc<()>);

impl Tally {
    fn count(&self) -> usize {
        Rc::strong_count(&self.0) - 1
    }

    fn take(&self, limit: usize, what: &'static str) -> Result<Self, Failure> {
        (self.count() < limit)
            .then(|| self.clone())
            .ok_or(Failure::Full(limit, what))
    }
}

pub(crate) struct Pool {
    socket: PathBuf,
    open: Tally,
    tunnels: Tally,
    /// New connections that have waited past [`PATIENCE`].
    unanswered: Tally,
    /// Requests connect in the order of their coming.
    turn: Mutex<()>,
    /// The oldest first, each with the time at which it is closed.
    idle: RefCell<VecDeque<(Instant, Connection)>>,
    is_swept: Cell<bool>,
}

/// Dropping it closes the socket, which is how the server learns that the client has gone.
pub(crate) struct Connection {
    pub sender: SendRequest<Upload>,
    task: JoinHandle<()>,
    _counted: Tally,
}

impl Pool {
    pub(crate) fn new(socket: PathBuf) -> Rc<Self> {
        Rc::new(Self {
            socket,
            open: Tally::default(),
            tunnels: Tally::default(),
            unanswered: Tally::default(),
            turn: Mutex::new(()),
            idle: RefCell::default(),
            is_swept: Cell::new(false),
        })
    }

    pub(crate) async fn is_listening(&self) -> bool {
        Socket::connect(&self.socket).await.is_ok()
    }

    /// Whatever the server says, even by closing, shows that it is at work.
    pub(crate) async fn probe(&self) -> io::Result<()> {
        let ask = async {
            let mut socket = Socket::connect(&self.socket).await?;
            socket.write_all(PROBE).await?;
            socket.read(&mut [0; 4096]).await.map(drop)
        };
        self.first_response(ask).await
    }

    /// Hold it for as long as the tunnel is open.
    pub(crate) fn admit_tunnel(&self) -> Result<Tally, Failure> {
        self.tunnels.take(MAX_TUNNELS, "upgraded connections")
    }

    /// Awaits the response on a new connection. While that is slow, no connection is kept.
    pub(crate) async fn first_response<T>(&self, response: impl Future<Output = T>) -> T {
        let mut response = pin!(response);
        if let Ok(prompt) = timeout(PATIENCE, &mut response).await {
            return prompt;
        }
        let _counted = self.unanswered.clone();
        self.close_idle();
        response.await
    }

    /// The server may close it at any moment, so it is only for a request that can be repeated.
    pub(crate) fn kept(&self) -> Option<Connection> {
        let newest = self.idle.borrow_mut().pop_back();
        newest.map(|(_, connection)| connection)
    }

    pub(crate) async fn connect(&self) -> Result<Connection, Failure> {
        // A server with few threads may have all of them waiting on idle connections.
        self.idle.borrow_mut().pop_front();
        let counted = self.open.take(MAX_OPEN, "connections")?;
        let turn = self.turn.lock().await;
        let socket = loop {
            match Socket::connect(&self.socket).await {
                Err(error) if error.kind() == ErrorKind::WouldBlock => sleep(BETWEEN_TRIES).await,
                result => break result.map_err(Failure::Unreachable)?,
            }
        };
        drop(turn);
        let (sender, connection) = Builder::new()
            // Hand-written servers look for `Content-Length` just so.
            .title_case_headers(true)
            .max_headers(MAX_RESPONSE_FIELDS)
            .max_buf_size(2 * WINDOW)
            .handshake(TokioIo::new(socket))
            .await?;
        Ok(Connection {
            sender,
            // The request or its response is told of any error.
            task: spawn_local(metered(Overhead::Connections, async {
                drop(connection.with_upgrades().await)
            })),
            _counted: counted,
        })
    }

    /// For a connection whose last response has been read to its end.
    pub(crate) fn keep(self: &Rc<Self>, connection: Connection) {
        let mut idle = self.idle.borrow_mut();
        if idle.len() == MAX_IDLE || connection.sender.is_closed() || self.unanswered.count() > 0 {
            return;
        }
        idle.push_back((Instant::now() + IDLE, connection));
        if !self.is_swept.replace(true) {
            spawn_local(self.clone().sweep());
        }
    }

    pub(crate) fn close_idle(&self) {
        self.idle.take();
    }

    async fn sweep(self: Rc<Self>) {
        let first_end = || self.idle.borrow().front().map(|(end, _)| *end);
        while let Some(end) = first_end() {
            sleep_until(end).await;
            let now = Instant::now();
            self.idle.borrow_mut().retain(|(end, _)| *end > now);
        }
        self.is_swept.set(false);
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn past_a_limit_the_refusal_is_at_once_and_names_it() {
        let pool = Pool::new("/nowhere".into());
        let admitted = (0..MAX_OPEN).map_while(|_| pool.admit_tunnel().ok());
        let mut tunnels: Vec<_> = admitted.collect();
        assert_eq!(tunnels.len(), MAX_TUNNELS);
        tunnels.pop();
        assert!(pool.admit_tunnel().is_ok());

        let _open = vec![pool.open.clone(); MAX_OPEN];
        let refusal = pool.connect().await.err().unwrap().to_string();
        assert!(refusal.contains("8192 connections"), "{refusal}");
    }
}
