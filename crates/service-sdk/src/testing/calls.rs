//! Calls to the service under test, as another service would make them.

use std::os::fd::OwnedFd;

use axum::body::Body;
use axum::http::header::{ACCEPT, HOST};
use axum::http::{HeaderValue, Request};
use casemate_config::{Config, Location};
use casemate_route::{Head, HeadScanner, Miss, Table};
use casemate_wire::call::Call;
use casemate_wire::{Context, relay};
use serde::Serialize;
use tokio::sync::mpsc::UnboundedSender;

use super::dispatcher::{channel, failed, refused};
use super::verdicts::{self, Link};
use super::{Mistake, Response, Service, browser, or_panic, switchboard};

/// Sends requests to a service's `internal_routes`. [`Service::called_by`] makes it.
///
/// # Panics
///
/// A call panics if the config does not allow it. It carries no cookie, and so no identity.
#[derive(Clone, Copy, Debug)]
pub struct Calls<'a> {
    pub(super) service: &'a Service,
    pub(super) caller: &'a str,
}

impl Calls<'_> {
    /// Gets `path`, which may have a query.
    #[track_caller]
    pub fn get(&self, path: &str) -> Response {
        self.send(as_client_makes_it(or_panic(browser::get(path))))
    }

    /// Posts `value` as JSON.
    #[track_caller]
    pub fn post_json(&self, path: &str, value: &(impl Serialize + ?Sized)) -> Response {
        self.send(as_client_makes_it(or_panic(browser::post_json(
            path, value,
        ))))
    }

    /// Sends any request. Its body is read whole first.
    #[track_caller]
    pub fn send(&self, request: Request<impl Into<Body>>) -> Response {
        or_panic((self.service).exchange(request.map(Into::into), Some(self.caller)))
    }
}

fn as_client_makes_it(mut request: Request<Body>) -> Request<Body> {
    request.headers_mut().remove(ACCEPT);
    request
}

/// The service's internal routes, and the way to them.
pub(super) struct Callee {
    name: String,
    location: Location,
    routes: Table<()>,
    callers: Vec<String>,
    /// To the service: a channel for each call.
    channels: UnboundedSender<OwnedFd>,
}

impl Callee {
    pub(super) fn new(
        config: &Config,
        service: &casemate_config::Service,
        channels: UnboundedSender<OwnedFd>,
    ) -> Self {
        let callers = config.services.iter();
        let callers = callers.filter(|own| own.calls.iter().any(|name| name.value == service.name));
        let last = service.internal_routes.last().map(|route| &route.location);
        Self {
            name: service.name.to_string(),
            location: last.unwrap_or(&service.program.location).clone(),
            routes: switchboard::internal_routes(service),
            callers: callers.map(|own| own.name.to_string()).collect(),
            channels,
        }
    }

    /// For a request from a listener.
    pub(super) fn check_public(&self, request: &Request<Body>) -> Result<(), Mistake> {
        let (method, path) = (request.method(), request.uri().path());
        if self.routes.find(method.as_str(), "", path).is_err() {
            return Ok(());
        }
        let cause = format!("`{method} {path}` is internal, so the dispatcher would answer 404");
        let help = "send it as another service would, with `.called_by(\"NAME\")`";
        Err(self.location.error(cause, help).to_string())
    }

    pub(super) async fn exchange(
        &self,
        caller: String,
        context: Context,
        mut request: Request<Body>,
    ) -> Result<axum::response::Response, Mistake> {
        let host = HeaderValue::from_str(&self.name).map_err(failed)?;
        request.headers_mut().insert(HOST, host);
        let head = verdicts::head_of(&request);
        let scanned = HeadScanner::default().scan(&head).map_err(refused)?;
        self.check(&caller, &scanned.expect("it is whole"))?;
        let body = axum::body::to_bytes(request.into_body(), usize::MAX).await;
        let body = body.map_err(failed)?;
        let request = relay::Request {
            context,
            head,
            is_http_2: true,
            has_body: !body.is_empty(),
            is_for_verdict: false,
            call: Some(Box::new(Call { caller, depth: 1 })),
        };
        let (own, theirs) = channel()?;
        let _ = self.channels.send(theirs);
        Link::new(own, body).relay(request).await
    }

    fn check(&self, caller: &str, Head { method, path, .. }: &Head<'_>) -> Result<(), Mistake> {
        let (name, caller_shown) = (&self.name, caller.escape_debug());
        let (cause, help) = match self.routes.find(method, "", path) {
            _ if !self.callers.iter().any(|own| own == caller) => (
                format!("service `{caller_shown}` may not call `{name}`"),
                format!("add \"{name}\" to `calls` under [service.{caller_shown}]"),
            ),
            Ok(()) => return Ok(()),
            Err(Miss::NoRoute) => (
                format!("`{method} {path}` is not an internal route of `{name}`"),
                format!("add it to `internal_routes` under [service.{name}]"),
            ),
            Err(Miss::AmbiguousPath) => (
                format!("the switchboard would answer 400 to `{method} {path}`"),
                "request a plain path".to_owned(),
            ),
        };
        Err(self.location.error(cause, help).to_string())
    }
}
