//! Serves HTTP on sockets that dispatchers lend, and hands them back.
//!
//! - `connection`: hyper and the router, on one lent socket.
//! - `gate`: what hyper reads and writes through. It decides when the loan ends, with `timer`.
//! - `exchange`: the bodies of a request and its response, and how far they have come.

mod connection;
mod exchange;
mod gate;
mod timer;

use std::rc::Rc;

use axum::Router;
use casemate_loan::{Borrower, Lender};
use tokio::task::spawn_local;

use crate::database::Proxies;

struct Application {
    router: Router,
    proxies: Proxies,
}

pub(crate) fn borrower(router: Router, proxies: Proxies) -> Borrower {
    // This turns handlers into routes once, and not for each request.
    let router = router.with_state(());
    let application = Rc::new(Application { router, proxies });
    Borrower::new(move |loan, socket, lender| {
        spawn_local(connection::serve(loan, socket, lender, application.clone()));
    })
}
