//! The bookkeeping of one service's channel. It is given messages and the time, and does no I/O.
//!
//! A call goes to one connection, once, and is answered by that connection or by its loss. A
//! transaction stays on the connection where it began.
//!
//! - `service`: what the service says, none of which is believed. `handles` keeps its bindings.
//! - `connections`: logins, replies, retirement and loss.

mod connections;
mod handles;
mod service;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use casemate_wire::TooLarge;
use casemate_wire::database::{CallId, Cost, Failure, Handle, Reply, ToProxy, TransactionId};

pub(crate) use self::connections::Loss;
use self::handles::Handles;
use crate::Admit;

/// Each is greater than the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ConnectionId(pub(crate) u64);

/// All that a relay does to the world.
pub(crate) trait Ports {
    /// Opens a connection, which holds what it is sent until it has logged in. False if this
    /// machine is out of descriptors.
    fn dial(&mut self, id: ConnectionId, after: Duration) -> bool;
    fn send(&mut self, id: ConnectionId, message: &ToProxy) -> Result<(), TooLarge>;
    /// Nothing more may leave on it, or be heard from it.
    fn close(&mut self, id: ConnectionId);
    fn reply(&mut self, reply: Reply);
}

pub(crate) struct Relay<P> {
    pub(crate) ports: P,
    admit: Admit,
    call_timeout: Duration,
    handles: Handles,
    unanswered: HashMap<CallId, Unanswered>,
    transactions: HashMap<TransactionId, Transaction>,
    connections: BTreeMap<ConnectionId, Connection>,
    /// Where new work goes. The others are retiring.
    current: Option<ConnectionId>,
    dialled: u64,
    /// Whether calls fail at once, and do not wait for the current connection's login.
    is_down: bool,
    /// How many connections in a row have failed, or not lasted.
    setbacks: u32,
}

struct Unanswered {
    connection: ConnectionId,
    since: Instant,
    /// Whether it can change the database with no further message.
    commits: bool,
    is_cancellable: bool,
}

enum Transaction {
    On(ConnectionId),
    /// It is open on no connection. Its calls and its commit get this.
    Doomed(Failure),
}

#[derive(Default)]
struct Connection {
    logged_in: Option<Instant>,
    bound: HashSet<Handle>,
    /// Its unanswered calls and open transactions.
    load: usize,
}

impl<P: Ports> Relay<P> {
    /// It dials at once.
    pub(crate) fn new(ports: P, admit: Admit, call_timeout: Duration) -> Self {
        let mut relay = Self {
            ports,
            admit,
            call_timeout,
            handles: Handles::default(),
            unanswered: HashMap::new(),
            transactions: HashMap::new(),
            connections: BTreeMap::new(),
            current: None,
            dialled: 0,
            is_down: false,
            setbacks: 0,
        };
        relay.dial();
        relay
    }

    fn fail(&mut self, id: CallId, failure: Failure) {
        let (cost, outcome) = (Cost::default(), Err(failure));
        self.ports.reply(Reply { id, cost, outcome });
    }

    /// For any message but a call, which alone is changed on its way.
    fn tell(&mut self, connection: ConnectionId, message: &ToProxy) {
        let sent = self.ports.send(connection, message);
        sent.expect("it came within the same limit");
    }

    fn connection(&mut self, id: ConnectionId) -> &mut Connection {
        let connection = self.connections.get_mut(&id);
        connection.expect("nothing names a connection that has closed")
    }
}
