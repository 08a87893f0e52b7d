//! Starts a service, follows the launcher's orders, and stops.

use std::os::fd::OwnedFd;

use axum::Router;
use casemate_child::{Control, Event};
use casemate_wire::Context;
use casemate_wire::control::{Purpose, Role, ServiceSettings};

use crate::database::Proxies;
use crate::{Db, Result, handoff, settings};

/// Serves `router` until the site stops.
///
/// Call it from a plain `main`: it starts a single-threaded tokio runtime. A handler that blocks
/// delays the service's other requests, so give long computations to `spawn_blocking`.
///
/// Handlers see the whole path of a request, whatever prefix routed it here. One that panics
/// answers 500, and the service goes on.
///
/// # Errors
///
/// If the program was not started by the launcher.
pub fn serve(router: Router) -> Result<()> {
    casemate_child::run(async |mut control, settings: ServiceSettings| {
        let proxies = Proxies::new(&settings);
        let server = handoff::borrower(router, proxies.clone());
        let connect = |end| server.connect(end);
        control.reporter().ready();
        follow_orders(&mut control, &proxies, connect).await;
        // Requests in hand may yet need a channel to a new proxy.
        let follow_on = async {
            loop {
                follow_orders(&mut control, &proxies, connect).await;
            }
        };
        tokio::select! {
            () = server.drained() => {}
            () = follow_on => {}
        }
    })?;
    Ok(())
}

/// Runs the work of a service that has no routes, such as filling a table.
///
/// If `work` succeeds, the service has finished until the site next starts, and services that name
/// it in `after` are started. If it fails, it is restarted. When the site stops, it is dropped at
/// its next `await`.
///
/// ```no_run
/// fn main() -> casemate::Result<()> {
///     casemate::run(async |db| {
///         tracing::info!("nothing to do");
///         Ok(())
///     })
/// }
/// ```
///
/// # Errors
///
/// The error of `work`; or if the program has routes, or was not started by the launcher.
pub fn run(work: impl AsyncFnOnce(Db) -> Result<()>) -> Result<()> {
    casemate_child::run(async |mut control, settings: ServiceSettings| {
        if settings.has_routes {
            return Err(HasRoutes(settings.name).into());
        }
        let proxies = Proxies::new(&settings);
        control.reporter().ready();
        tokio::select! {
            result = work(proxies.db(Context::default())) => result,
            () = follow_orders(&mut control, &proxies, drop) => Ok(()),
        }
    })?
}

#[derive(Debug, thiserror::Error)]
#[error(
    "service `{0}` has routes, but calls `casemate::run`, which answers no requests\n\
     help: call `casemate::serve`, or remove `routes` under [service.{0}]"
)]
struct HasRoutes(String);

/// Returns when it is time to stop.
async fn follow_orders(
    control: &mut Control<ServiceSettings>,
    proxies: &Proxies,
    connect_dispatcher: impl Fn(OwnedFd),
) {
    loop {
        match control.next().await {
            Event::Take(Purpose::Link(peer, _), end) => match peer.member.role {
                Role::Dispatcher => connect_dispatcher(end),
                Role::Proxy => proxies.connect(&peer.member.name, end),
                _ => {}
            },
            Event::Settings(latest) => {
                proxies.update(&latest);
                settings::replace(latest);
            }
            Event::Stop => return,
            _ => {}
        }
    }
}
