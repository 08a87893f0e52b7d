//! Plays the switchboard for the calls that the service under test makes. Routers stand in for the
//! callees.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::http::{Request, StatusCode};
use axum::response::{IntoResponse, Response};
use casemate_config::{Config, Service};
use casemate_route::{Miss, Table};
use casemate_wire::call::{self, CHAIN, Chain, REFUSAL};
use casemate_wire::{Context, Socket};
use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper_util::rt::TokioExecutor;
use tower_service::Service as _;

use super::Mistake;
use super::dispatcher::channel;
use crate::Caller;
use crate::calls::{Line, Transport};
use crate::database::Proxies;

pub(super) struct Switchboard {
    caller: Caller,
    /// Those in the service's `calls`.
    callees: BTreeMap<String, (Table<()>, Option<Router>)>,
    /// So that a stand-in can use `Db`, `Identity` and `RequestId`.
    owner: Proxies,
}

pub(super) fn internal_routes(service: &Service) -> Table<()> {
    let mut table = Table::default();
    for route in &service.internal_routes {
        // The config has no ties.
        let _ = table.insert(route.value.clone(), ());
    }
    table
}

impl Switchboard {
    pub(super) fn new(
        config: &Config,
        service: &Service,
        stand_ins: &BTreeMap<String, Router>,
        owner: Proxies,
    ) -> Result<Arc<Self>, Mistake> {
        let is_called = |name: &str| service.calls.iter().any(|own| *own.value == *name);
        let is_declared = |name: &str| config.services.iter().any(|own| *own.name == *name);
        if let Some(name) = stand_ins.keys().find(|name| !is_declared(name)) {
            let known = config.services.iter().map(|own| &*own.name);
            return Err(super::plan::undeclared(config, "service", name, known));
        }
        let callees = config.services.iter().filter(|own| is_called(&own.name));
        let callees = callees.map(|own| {
            let stand_in = stand_ins.get(&*own.name).cloned();
            (own.name.to_string(), (internal_routes(own), stand_in))
        });
        Ok(Arc::new(Self {
            caller: Caller::new(&service.name),
            callees: callees.collect(),
            owner,
        }))
    }

    /// Call it inside the runtime that is to serve the channel.
    pub(super) fn connect(self: &Arc<Self>, line: &Line) -> Result<(), Mistake> {
        if !self.callees.is_empty() {
            let (own, theirs) = channel()?;
            line.connect(theirs);
            tokio::spawn(self.clone().serve(own));
        }
        Ok(())
    }

    async fn serve(self: Arc<Self>, end: OwnedFd) {
        let mut socket = Socket::new(end);
        if call::await_greeting(&mut socket).await.is_err()
            || call::greet(&mut socket).await.is_err()
        {
            return;
        }
        let answer = service_fn(move |request: Request<_>| {
            let (switchboard, request) = (self.clone(), request.map(Body::new));
            async move { Ok::<_, Infallible>(switchboard.answer(request).await) }
        });
        let mut builder = Builder::new(TokioExecutor::new());
        builder
            .max_concurrent_streams(None)
            .max_header_list_size(casemate_route::MAX_HEAD as u32);
        // It ends with the service.
        let _ = builder.serve_connection(Transport(socket), answer).await;
    }

    async fn answer(&self, mut request: Request<Body>) -> Response {
        let name = request.uri().host().unwrap_or_default().to_owned();
        let Some((routes, stand_in)) = self.callees.get(&name) else {
            return refusal(StatusCode::FORBIDDEN, "");
        };
        match routes.find(request.method().as_str(), "", request.uri().path()) {
            Ok(()) => {}
            Err(Miss::NoRoute) => return refusal(StatusCode::NOT_FOUND, ""),
            Err(Miss::AmbiguousPath) => {
                return refusal(StatusCode::BAD_REQUEST, "the path's route is unclear");
            }
        }
        let Some(router) = stand_in else {
            let why = format!(
                "a test runs one service, and nothing stands in for this one\n\
                 help: add `.callee(\"{name}\", router)` before `serve`"
            );
            return refusal(StatusCode::SERVICE_UNAVAILABLE, &why);
        };
        let chain = request.headers_mut().remove(CHAIN);
        let chain: Option<Chain> = chain.and_then(|own| own.to_str().ok()?.parse().ok());
        let db = self.owner.db(Context {
            request: chain.map(|chain| chain.request).unwrap_or_default(),
            ..Context::default()
        });
        request.extensions_mut().insert(db);
        request.extensions_mut().insert(self.caller.clone());
        // A callee is given only the path and the query.
        let target = request.uri().path_and_query().cloned();
        *request.uri_mut() = target.map(Into::into).unwrap_or_default();
        let Ok(mut response) = router.clone().call(request).await;
        response.headers_mut().remove(REFUSAL);
        response
    }
}

fn refusal(status: StatusCode, why: &str) -> Response {
    (status, [(REFUSAL, "1")], format!("{status}: {why}")).into_response()
}
