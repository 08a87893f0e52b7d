//! Runs hyper and the router on one lent socket.

use std::convert::Infallible;
use std::future::poll_fn;
use std::os::fd::OwnedFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;

use axum::body::Body;
use axum::extract::ConnectInfo;
use axum::http::header::{ACCEPT, CONNECTION, HOST};
use axum::http::{HeaderValue, Request, Response, StatusCode};
use casemate_child::request;
use casemate_wire::handoff::Loan;
use casemate_wire::{Context, RequestId};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use tower_service::Service;

use super::bodies::ResponseBody;
use super::exchange::Exchange;
use super::gate::{Gate, USUAL_FIELDS};
use super::{Application, Lender, pages};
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

    let exchange = Exchange::new(application.instance.clone());
    let gate = Gate::new(loan, socket, lender.clone(), exchange.clone());
    if gate.max_fields() > USUAL_FIELDS {
        builder.max_headers(gate.max_fields());
    }
    let current = || RequestId {
        sequence: exchange.sequence(),
        ..context.request
    };
    let service = service_fn(|request| {
        let mut context = context.clone();
        context.request = current();
        request::advance(context.request);
        answer(request, context, &application, &lender, &exchange)
    });
    let mut serving = pin!(async {
        // The loan ends when the gate is dropped, which after an upgrade is long after this returns.
        let connection = builder.serve_connection(gate, service).with_upgrades();
        match connection.await {
            // A breach has been logged already.
            Err(error) if error.is_user() && exchange.breached().is_none() => {
                tracing::warn!("a response was cut short: {}", crate::Error::from(error));
            }
            Err(error) => tracing::debug!("a connection failed: {error}"),
            Ok(()) => {}
        }
    });
    // Handlers, middleware and bodies are all polled and dropped inside this.
    poll_fn(|cx| request::within(current(), || serving.as_mut().poll(cx))).await;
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
    let accept = match application.instance.has_error_pages() {
        true => request.headers().get(ACCEPT).cloned(),
        false => None,
    };

    let mut response = handle(exchange.begin(request), application, exchange).await;
    if response.status() >= StatusCode::BAD_REQUEST && application.instance.has_error_pages() {
        let accept = accept.as_ref().map_or(&[][..], HeaderValue::as_bytes);
        pages::dress(&mut response, &application.instance.error_pages(), accept);
    }
    // Otherwise a busy client would stay for ever, under routes that no longer change.
    if lender.is_gone() && response.status() != StatusCode::SWITCHING_PROTOCOLS {
        let close = HeaderValue::from_static("close");
        response.headers_mut().insert(CONNECTION, close);
    }
    Ok(exchange.respond(response))
}

/// The router's response, unless it panics or a limit is passed.
async fn handle(
    request: Request<Body>,
    application: &Application,
    exchange: &Exchange,
) -> Response<Body> {
    let refusal = || Some(bare(exchange.breached()?.breach?.status()));
    if let Some(refusal) = refusal() {
        return refusal;
    }
    let mut handler = pin!(async { application.router.clone().call(request).await });
    let response = poll_fn(|cx| {
        match catch_unwind(AssertUnwindSafe(|| handler.as_mut().poll(cx))) {
            Ok(Poll::Ready(Ok(response))) => Poll::Ready(Some(response)),
            // A handler whose body has failed runs on, so that it can tidy up.
            Ok(Poll::Pending) if !exchange.breached().is_some_and(|so| so.is_late) => Poll::Pending,
            // The panic or the breach has been logged.
            _ => Poll::Ready(None),
        }
    });
    let response = response.await;
    // Whatever the handler made of a body that was cut short, the client must learn that it was.
    let response = refusal().or(response);
    response.unwrap_or_else(|| bare(StatusCode::INTERNAL_SERVER_ERROR))
}
