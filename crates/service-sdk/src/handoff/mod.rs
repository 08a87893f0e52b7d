//! Serves HTTP on sockets that dispatchers lend, and hands them back.
//!
//! - `connection`: hyper and the router, on one lent socket.
//! - `gate`: what hyper reads and writes through. It decides when the loan ends, with `timer`.
//! - `exchange`: the bodies of a request and its response, and how far they have come.

mod connection;
mod exchange;
mod gate;
mod timer;

use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError, RwLock};

use axum::Router;
use casemate_route::{Head, Table};
use casemate_wire::handoff::{FromService, Outcome, RouteView, ToService};
use casemate_wire::{ChannelError, Reader, Sender};
use tokio::sync::watch;
use tokio::task::spawn_local;

use crate::database::Proxies;

/// There is one message for each loan, and the dispatcher bounds the loans.
const UNSENT_ENDS: usize = usize::MAX;

pub(crate) struct Server {
    application: Rc<Application>,
    lenders: watch::Sender<()>,
}

struct Application {
    router: Router,
    proxies: Proxies,
}

/// A dispatcher, as its loans see it.
struct Lender {
    ends: Sender<FromService>,
    /// Whether each route of its listener leads here.
    routes: RwLock<Table<bool>>,
    /// Its channel has closed, so no connection can be handed back.
    is_gone: AtomicBool,
    /// Its channel and every loan hold a lender, so the server has drained when all are dropped.
    _counted: watch::Receiver<()>,
}

impl Server {
    pub(crate) fn new(router: Router, proxies: Proxies) -> Self {
        // This turns handlers into routes once, and not for each request.
        let router = router.with_state(());
        Self {
            application: Rc::new(Application { router, proxies }),
            lenders: watch::Sender::new(()),
        }
    }

    /// Serves a new channel to a dispatcher, for as long as it lasts.
    pub(crate) fn connect(&self, end: OwnedFd) {
        let (writer, reader) = casemate_wire::open(end);
        let lender = Arc::new(Lender {
            ends: writer.share(UNSENT_ENDS),
            routes: RwLock::default(),
            is_gone: AtomicBool::new(false),
            _counted: self.lenders.subscribe(),
        });
        let application = self.application.clone();
        spawn_local(async move {
            let Err(error) = borrow(reader, &lender, &application).await;
            lender.is_gone.store(true, Ordering::Relaxed);
            if !matches!(error, ChannelError::Closed) {
                tracing::error!("lost the channel to a dispatcher: {error}");
            }
        });
    }

    /// Waits until every dispatcher has closed its channel, and the last loan has ended.
    pub(crate) async fn drained(&self) {
        self.lenders.closed().await;
    }
}

async fn borrow(
    mut reader: Reader<ToService>,
    lender: &Arc<Lender>,
    application: &Rc<Application>,
) -> Result<std::convert::Infallible, ChannelError> {
    loop {
        match reader.receive_with_descriptor().await? {
            (ToService::Routes(routes), _) => lender.set_routes(routes),
            (ToService::Lend(loan), Some(socket)) => {
                spawn_local(connection::serve(
                    loan,
                    socket,
                    lender.clone(),
                    application.clone(),
                ));
            }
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

    fn routes_here(&self, head: &Head<'_>) -> bool {
        let routes = self.routes.read().unwrap_or_else(PoisonError::into_inner);
        routes.find(head.method, head.host, head.path) == Ok(&true)
    }

    fn end_loan(&self, connection: u64, served: u32, outcome: Outcome) {
        // If the dispatcher has died, so has its copy of the socket, and the connection closes.
        let _ = self.ends.send(&FromService::End {
            connection,
            served,
            outcome,
        });
    }

    fn is_gone(&self) -> bool {
        self.is_gone.load(Ordering::Relaxed)
    }
}
