//! Serves HTTP on sockets that dispatchers lend, and hands them back.
//!
//! - `connection`: hyper and the router, on one lent socket.
//! - `gate`: what hyper reads and writes through. It decides when the loan ends, with `timer`.
//! - `exchange`: how far a request and its response have come, as their `bodies` tell it.
//! - `limits`: when a request has passed one. `watchdog` times the slow ones.
//! - `form`: the limit on what is not content in a multipart form.
//! - `pages`: the site's error pages.

mod bodies;
mod connection;
mod exchange;
mod form;
mod gate;
mod limits;
mod pages;
mod timer;
mod watchdog;

use std::rc::Rc;
use std::sync::Arc;

use axum::Router;
use casemate_loan::{Borrower, Lender};
use tokio::task::spawn_local;

use crate::database::Proxies;
use crate::instance::Instance;

pub(crate) use bodies::BodyError;

struct Application {
    router: Router,
    proxies: Proxies,
    instance: Arc<Instance>,
}

pub(crate) fn borrower(router: Router, proxies: Proxies, instance: Arc<Instance>) -> Borrower {
    // This turns handlers into routes once, and not for each request.
    let router = router.with_state(());
    let application = Rc::new(Application {
        router,
        proxies,
        instance,
    });
    Borrower::new(
        move |loan, socket, lender| {
            spawn_local(connection::serve(loan, socket, lender, application.clone()));
        },
        drop,
    )
}
