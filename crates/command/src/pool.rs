//! Connections to the server: new ones as its backlog allows, and a few kept for the next request.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use casemate_wire::relay::WINDOW;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{Instant, sleep, sleep_until};

use crate::failure::Failure;
use crate::socket::Socket;
use crate::upload::Upload;

/// Upgraded ones included. Past it, a request waits.
const MAX_OPEN: usize = 8192;
const MAX_IDLE: usize = 64;
/// Less than servers wait before they close an idle connection: gunicorn's 2 s is the least.
const IDLE: Duration = Duration::from_secs(1);
/// The kernel does not say when a full backlog has room.
const BETWEEN_TRIES: Duration = Duration::from_millis(1);
const MAX_RESPONSE_FIELDS: usize = 256;

pub(crate) struct Pool {
    socket: PathBuf,
    room: Arc<Semaphore>,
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
    _counted: OwnedSemaphorePermit,
}

impl Pool {
    pub(crate) fn new(socket: PathBuf) -> Rc<Self> {
        Rc::new(Self {
            socket,
            room: Semaphore::new(MAX_OPEN).into(),
            turn: Mutex::new(()),
            idle: RefCell::default(),
            is_swept: Cell::new(false),
        })
    }

    pub(crate) async fn is_listening(&self) -> bool {
        Socket::connect(&self.socket).await.is_ok()
    }

    /// The server may close it at any moment, so it is only for a request that can be repeated.
    pub(crate) fn kept(&self) -> Option<Connection> {
        let newest = self.idle.borrow_mut().pop_back();
        newest.map(|(_, connection)| connection)
    }

    pub(crate) async fn connect(&self) -> Result<Connection, Failure> {
        // A server with few threads may have all of them waiting on idle connections.
        self.idle.borrow_mut().pop_front();
        let counted = self.room.clone().acquire_owned().await;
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
            task: spawn_local(async { drop(connection.with_upgrades().await) }),
            _counted: counted.expect("the semaphore is never closed"),
        })
    }

    /// For a connection whose last response has been read to its end.
    pub(crate) fn keep(self: &Rc<Self>, connection: Connection) {
        let mut idle = self.idle.borrow_mut();
        // While others wait to connect, this one may be what keeps the server from accepting.
        if idle.len() == MAX_IDLE || connection.sender.is_closed() || self.turn.try_lock().is_err()
        {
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
