//! A service's side of handoff: it takes the sockets that dispatchers lend, and ends the loans.
//!
//! The SDK and the static files service each speak HTTP on those sockets in their own way.
//!
//! - `lease`: one loan: which requests it covers, their records, and its end.
#![forbid(unsafe_code)]

mod lease;

use std::convert::Infallible;
use std::future::pending;
use std::io;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use casemate_route::{Head, Table};
use casemate_wire::handoff::{FromService, Loan, Outcome, RouteView, ToService};
use casemate_wire::{ChannelError, Reader, Sender};
use rustix::net::{Shutdown, shutdown};
use tokio::sync::watch;
use tokio::task::spawn_local;

pub use lease::Lease;

/// How long after a response the connection is kept for another whole head.
pub const IDLE: Duration = Duration::from_millis(100);

/// There is one message for each loan, and the dispatcher bounds the loans.
const UNSENT_ENDS: usize = usize::MAX;

/// Starts to serve a loan, which it must end with [`Lender::end_loan`].
type Serve = dyn Fn(Loan, OwnedFd, Arc<Lender>);

pub struct Borrower {
    serve: Rc<Serve>,
    lenders: watch::Sender<()>,
}

/// A dispatcher, as its loans see it.
pub struct Lender {
    ends: Sender<FromService>,
    /// Whether each route of its listener leads here.
    routes: RwLock<Table<bool>>,
    /// Its channel has closed, so no connection can be handed back.
    is_gone: AtomicBool,
    /// Its channel and every loan hold a lender, so the borrower has drained when all are dropped.
    _counted: watch::Receiver<()>,
}

impl Borrower {
    pub fn new(serve: impl Fn(Loan, OwnedFd, Arc<Lender>) + 'static) -> Self {
        Self {
            serve: Rc::new(serve),
            lenders: watch::Sender::new(()),
        }
    }

    /// Serves a new channel to a dispatcher, for as long as it lasts.
    pub fn connect(&self, end: OwnedFd) {
        self.attend(end, pending());
    }

    /// [`Borrower::connect`], for a process that may have to give up unbidden. After `enough` the
    /// dispatcher can lend it nothing more, so what is handed back goes to another process.
    pub fn connect_until(
        &self,
        end: OwnedFd,
        enough: impl Future<Output = ()> + 'static,
    ) -> io::Result<()> {
        let copy = end.try_clone()?;
        self.attend(end, async move {
            enough.await;
            // It fails only if the channel has already ended.
            let _ = shutdown(copy, Shutdown::Read);
            pending().await
        });
        Ok(())
    }

    fn attend(&self, end: OwnedFd, meanwhile: impl Future<Output = Infallible> + 'static) {
        let (writer, reader) = casemate_wire::open(end);
        let lender = Arc::new(Lender {
            ends: writer.share(UNSENT_ENDS),
            routes: RwLock::default(),
            is_gone: AtomicBool::new(false),
            _counted: self.lenders.subscribe(),
        });
        let serve = self.serve.clone();
        spawn_local(async move {
            let Err(error) = tokio::select! {
                biased;
                never = meanwhile => Ok(never),
                result = borrow(reader, &lender, &*serve) => result,
            };
            lender.is_gone.store(true, Ordering::Relaxed);
            if !matches!(error, ChannelError::Closed) {
                tracing::error!("lost the channel to a dispatcher: {error}");
            }
        });
    }

    /// Waits until every dispatcher has closed its channel, and the last loan has ended.
    pub async fn drained(&self) {
        self.lenders.closed().await;
    }
}

async fn borrow(
    mut reader: Reader<ToService>,
    lender: &Arc<Lender>,
    serve: &Serve,
) -> Result<Infallible, ChannelError> {
    loop {
        match reader.receive_with_descriptor().await? {
            (ToService::Routes(routes), _) => lender.set_routes(routes),
            (ToService::Lend(loan), Some(socket)) => serve(loan, socket, lender.clone()),
            (ToService::EndLease(_) | ToService::Relay(..), _) => todo!(),
            (ToService::Lend(loan), None) => {
                tracing::warn!("dropped a connection: this process has too many open files");
                lender.end_loan(loan.context.request.connection, 0, Outcome::Closed);
            }
        }
    }
}

impl Lender {
    fn set_routes(&self, routes: Vec<RouteView>) {
        let table = routes
            .into_iter()
            .try_fold(Table::default(), |mut table, view| {
                table.insert(view.route.parse().ok()?, view.yours).ok()?;
                Some(table)
            });
        // A later launcher may have routes that this build cannot read. With no table, each request
        // goes back to the dispatcher, which can.
        *self.routes.write().unwrap_or_else(PoisonError::into_inner) = table.unwrap_or_default();
    }

    pub fn routes_here(&self, head: &Head<'_>) -> bool {
        let routes = self.routes.read().unwrap_or_else(PoisonError::into_inner);
        routes.find(head.method, head.host, head.path) == Ok(&true)
    }

    pub fn end_loan(&self, connection: u64, served: u32, outcome: Outcome) {
        // If the dispatcher has died, so has its copy of the socket, and the connection closes.
        let _ = self.ends.send(&FromService::End {
            connection,
            served,
            outcome,
        });
    }

    pub fn is_gone(&self) -> bool {
        self.is_gone.load(Ordering::Relaxed)
    }
}
