//! A worker keeps one connection, and takes turns on it. It makes a new one when that breaks, and
//! refuses calls at once for as long as no worker of its lane can.
//!
//! - `calls`: a turn's calls, alone, merged or pipelined.
//! - `hold`: a turn that is a service's transaction.
//! - `steps`: the statements of one call, and the check of its identity.
//! - `bill`: what a turn costs, and whom.
//! - `watch`: when a statement must stop.

mod bill;
mod calls;
mod hold;
mod steps;
mod watch;

use std::cell::Cell;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use casemate_backend::{Address, Backend, Connection, Target};
use casemate_wire::database::Failure;
use tokio::sync::RwLock;
use tokio::time::{Instant, sleep};

use self::bill::Bill;
use crate::job::Job;
use crate::link::Link;
use crate::proxy::Shared;
use crate::turns::Lane;

/// How often a worker tries a database that is down.
const RECONNECT_EVERY: Duration = Duration::from_millis(250);

/// What the workers of one proxy share.
pub(crate) struct Pool<B> {
    backend: B,
    shared: Rc<Shared>,
    socket_directory: Option<PathBuf>,
    /// How many workers have tried to connect again, and failed.
    cut_off: Cell<usize>,
    /// Each reader shares it until its last connection has closed.
    readers: RwLock<()>,
}

/// One connection, for as long as it lasts.
struct Worker<'a, C> {
    connection: C,
    connected: Instant,
    shared: &'a Shared,
    bill: &'a Bill,
}

impl<B: Backend> Pool<B> {
    pub(crate) fn new(backend: B, target: &Target, shared: Rc<Shared>) -> Self {
        let socket = match target {
            Target::Postgres(server) | Target::Mysql(server) => match &server.address {
                Address::Unix(socket) => Some(Path::new(socket)),
                Address::Tcp { .. } => None,
            },
            Target::Sqlite(_) => None,
        };
        Self {
            backend,
            shared,
            socket_directory: socket.and_then(Path::parent).map(Path::to_owned),
            cut_off: Cell::new(0),
            readers: RwLock::new(()),
        }
    }

    /// Ends when the proxy closes, or can never connect again.
    pub(crate) fn work(
        self: Rc<Self>,
        lane: Lane,
        connection: B::Connection,
    ) -> impl Future<Output = ()> {
        self.shared.turns.count_worker(lane, true);
        let first = (connection, Instant::now());
        async move {
            let bill = Bill::default();
            bill.kitty.run(self.serve(lane, first, &bill)).await;
        }
    }

    async fn serve(&self, lane: Lane, first: (B::Connection, Instant), bill: &Bill) {
        let (shared, mut next) = (&*self.shared, Some(first));
        let _reading = match lane {
            Lane::Read => Some(self.readers.read().await),
            Lane::Write => None,
        };
        while let Some((connection, connected)) = next {
            bill.open(connection.thread_cpu());
            let mut worker = Worker {
                connection,
                connected,
                shared,
                bill,
            };
            worker.take_turns(lane).await;
            shared.turns.count_worker(lane, false);
            // The last to close moves SQLite's write-ahead log into the file, if it can write.
            if lane == Lane::Write && !worker.connection.is_broken() {
                shared.turns.staffed(Lane::Read, false).await;
                drop(self.readers.write().await);
            }
            let reconnected = async {
                tokio::select! {
                    biased;
                    () = shared.turns.closed() => None,
                    connection = self.reconnect(lane) => Some((connection?, Instant::now())),
                }
            };
            // Closing a dead connection can take as long as any other use of it.
            (next, ()) = tokio::join!(reconnected, worker.connection.close());
            next.iter()
                .for_each(|_| shared.turns.count_worker(lane, true));
        }
    }

    async fn reconnect(&self, lane: Lane) -> Option<B::Connection> {
        let error = match self.backend.connect(lane.access()).await {
            Ok(connection) => return Some(connection),
            Err(error) => error,
        };
        if self.cut_off.replace(self.cut_off.get() + 1) == 0 {
            tracing::error!("{error}");
        }
        let retries = async {
            while !self.is_stranded() {
                sleep(RECONNECT_EVERY).await;
                if let Ok(connection) = self.backend.connect(lane.access()).await {
                    return Some(connection);
                }
            }
            None
        };
        let connection = tokio::select! {
            connection = retries => connection?,
            () = self.refuse_calls(lane) => return None,
        };
        if self.cut_off.replace(self.cut_off.get() - 1) == 1 {
            tracing::info!("the database is back");
        }
        Some(connection)
    }

    /// systemd removes a server's directory when that stops, and makes another. Only a new jail can
    /// have the new one.
    fn is_stranded(&self) -> bool {
        let directory = self
            .socket_directory
            .as_ref()
            .and_then(|path| path.metadata().ok());
        directory.is_some_and(|directory| directory.nlink() == 0)
    }

    /// Returns when the proxy closes. Cancel-safe.
    async fn refuse_calls(&self, lane: Lane) {
        let turns = &self.shared.turns;
        loop {
            turns.staffed(lane, false).await;
            let turn = tokio::select! {
                biased;
                () = turns.staffed(lane, true) => continue,
                turn = turns.next(lane) => turn,
            };
            let Some(turn) = turn else { return };
            match &turn.transaction {
                Some(transaction) => transaction.fail(&turn.link, Failure::Unavailable),
                None => (turn.link.waiting[lane].take().iter())
                    .for_each(|job| turn.link.answer(job, Err(Failure::Unavailable))),
            }
        }
    }
}

impl<C: Connection> Worker<'_, C> {
    async fn take_turns(&mut self, lane: Lane) {
        let turns = &self.shared.turns;
        while !self.connection.is_broken()
            && let Some(turn) = turns.next(lane).await
        {
            let jobs = match turn.transaction {
                Some(_) => Vec::new(),
                None => turn.take_calls(|waiting| calls::gather(waiting, C::PIPELINE)),
            };
            // What is left is for another worker.
            turns.wake();
            match &turn.transaction {
                Some(transaction) => self.hold(&turn.link, transaction, turn.began).await,
                None => self.run_calls(&turn.link, jobs, turn.began).await,
            }
            drop(turn);
            self.bill.close();
            tokio::task::coop::consume_budget().await;
        }
    }

    /// Adds to each call its share of what has been spent since `start`.
    fn charge(&self, jobs: &[Job], start: Instant) {
        self.bill.charge(jobs, start, self.connection.thread_cpu());
    }

    /// Whether the connection may have died before this call came, as when the database has been
    /// restarted. Each such connection is then replaced, so a call meets only so many.
    fn was_stale(&self, job: &Job, failure: &Failure) -> bool {
        *failure == Failure::Unavailable
            && self.connection.is_broken()
            && self.connected < job.arrived
    }
}

/// What the engine said goes to the log, and only the failure to the service.
fn report(link: &Link, job: &Job, mishap: steps::Mishap<'_>) -> Failure {
    if let Some(detail) = &mishap.fault.detail {
        let at = mishap.at.unwrap_or(&job.entry.procedure.location);
        let failure = &mishap.fault.failure;
        let log = || link.service.log_failure(&job.entry, at, failure, detail);
        match job.request {
            Some(request) => casemate_child::request::within(request, log),
            None => log(),
        }
    }
    mishap.fault.failure
}
