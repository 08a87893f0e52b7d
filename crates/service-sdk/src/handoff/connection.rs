//! Runs hyper and the router on one lent socket.

use std::convert::Infallible;
use std::future::poll_fn;
use std::os::fd::OwnedFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;

use axum::extract::ConnectInfo;
use axum::http::header::{CONNECTION, HOST};
use axum::http::{HeaderValue, Request, Response, StatusCode};
use casemate_wire::Context;
use casemate_wire::handoff::Loan;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use tower_service::Service;

use super::exchange::{Exchange, ResponseBody};
use super::gate::{Gate, USUAL_FIELDS};
use super::{Application, Lender};
use crate::error::bare;

pub(super) async fn serve(
    loan: Loan,
    socket: OwnedFd,
    lender: Arc<Lender>,
    application: Rc<Application>,
) {
    let context = loan.context.clone();
    let mut builder = http1::Builder::new();
    builder.half_close(true).keep_alive(!loan.close);

    let exchange = Arc::new(Exchange::default());
    let gate = Gate::new(loan, socket, lender.clone(), exchange.clone());
    if gate.max_fields() > USUAL_FIELDS {
        builder.max_headers(gate.max_fields());
    }
    let service = service_fn(|request| {
        let mut context = context.clone();
        context.request.sequence = exchange.sequence();
        answer(request, context, &application, &lender, &exchange)
    });
    // The loan ends when the gate is dropped, which after an upgrade is long after this returns.
    if let Err(error) = builder
        .serve_connection(gate, service)
        .with_upgrades()
        .await
    {
        match error.is_user() {
            true => tracing::warn!("a response was cut short: {}", crate::Error::from(error)),
            false => tracing::debug!("a connection failed: {error}"),
        }
    }
}

async fn answer(
    mut request: Request<Incoming>,
    context: Context,
    application: &Application,
    lender: &Lender,
    exchange: &Arc<Exchange>,
) -> Result<Response<ResponseBody>, Infallible> {
    // The request was routed by the host in an absolute target, so handlers must see that one.
    if let Some(authority) = request.uri().authority()
        && let Ok(host) = HeaderValue::from_str(authority.as_str())
    {
        request.headers_mut().insert(HOST, host);
    }
    if let Some(client) = context.client {
        request.extensions_mut().insert(ConnectInfo(client));
    }
    request
        .extensions_mut()
        .insert(application.proxies.db(context));

    let request = exchange.begin(request);
    let mut handler = pin!(async { application.router.clone().call(request).await });
    let response = poll_fn(|cx| {
        // The panic's message has been printed, and so logged.
        let polled = catch_unwind(AssertUnwindSafe(|| handler.as_mut().poll(cx)));
        polled.unwrap_or_else(|_| Poll::Ready(Ok(bare(StatusCode::INTERNAL_SERVER_ERROR))))
    });
    let mut response = response.await?;
    // Otherwise a busy client would stay for ever, under routes that no longer change.
    if lender.is_gone() && response.status() != StatusCode::SWITCHING_PROTOCOLS {
        let close = HeaderValue::from_static("close");
        response.headers_mut().insert(CONNECTION, close);
    }
    Ok(exchange.respond(response))
}
