//! The database proxy: it runs the site's declared procedures for the services that are granted
//! them, and nothing else.
//!
//! It trusts the launcher, which sends it the SQL and the grants, and treats every service as
//! compromised. It holds the database and a channel to each service, and no client's socket.
//!
//! - `proxy`: start, new channels, new grants and stop.
//! - `catalog`: the procedures, checked against the schema. `shape` says which may merge.
//! - `session`: reads one channel. `binding` matches a service's signature to a procedure.
//! - `link`: one channel's unanswered calls, and the limits on them.
//! - `service`: a service's grants, and its `allowance` of log lines.
//! - `turns`: whose calls a free worker takes.
//! - `worker`: runs them. `merge` makes one statement of many look-ups.
//! - `sqlite`: the engine.

#![forbid(unsafe_code)]

mod allowance;
mod binding;
mod catalog;
mod link;
mod merge;
mod proxy;
mod service;
mod session;
mod shape;
mod sqlite;
#[cfg(test)]
mod tests;
mod turns;
mod worker;

use std::process::ExitCode;

use casemate_child::{Control, Event};
use casemate_procedures::{Migration, Procedure};
use casemate_wire::control::Purpose;
use serde::{Deserialize, Serialize};

use crate::proxy::Proxy;

/// What the launcher tells a proxy. In later settings, only the grants count.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// The config's name for the database.
    pub name: String,
    /// The SQLite file, relative to the working directory.
    pub file: String,
    pub migrations: Vec<Migration>,
    pub procedures: Vec<Procedure>,
    pub grants: Vec<Grant>,
}

/// What one service may call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    pub service: String,
    /// Their names, without the database's.
    pub procedures: Vec<String>,
    /// Where its grants stand, as `file:line`, so that a denial can point there.
    pub location: String,
}

pub fn main() -> ExitCode {
    casemate_child::run(serve).unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}

async fn serve(mut control: Control<Settings>, settings: Settings) -> ExitCode {
    let mut proxy = match Proxy::start(settings).await {
        Ok(proxy) => proxy,
        Err(error) => {
            tracing::error!("{error}");
            return ExitCode::FAILURE;
        }
    };
    control.reporter().ready();
    loop {
        let event = tokio::select! {
            event = control.next() => event,
            () = proxy.broken() => {
                tracing::error!("a connection to the database is broken, so the proxy must restart");
                return ExitCode::FAILURE;
            }
        };
        match event {
            Event::Take(Purpose::Link(peer), end) => {
                let session = proxy.attach(&peer.member.name, end);
                let reporter = control.reporter();
                tokio::task::spawn_local(async move {
                    reporter.channel_ended(&peer, &session.run().await);
                });
            }
            Event::Settings(settings) => proxy.set_grants(settings.grants),
            Event::Stop => break,
            Event::Take(..) | Event::Note(..) => {}
        }
    }
    proxy.stop().await;
    ExitCode::SUCCESS
}
