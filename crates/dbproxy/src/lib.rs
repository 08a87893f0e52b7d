//! The database proxy: it runs the site's declared procedures for the services that are granted
//! them, and nothing else.
//!
//! It trusts the launcher, which sends it the SQL, and the grants of each channel. It treats every service as
//! compromised. It holds the database and a channel to each service, and no client's socket.
//!
//! - `proxy`: start, new channels and stop.
//! - `catalog`: the procedures, checked against the schema. `shape` says which may merge.
//! - `session`: reads one channel. `binding` matches a service's signature to a procedure.
//! - `link`: one channel's grants, its unanswered calls, and the limits on them.
//! - `service`: what a service's channels share, such as its `allowance` of log lines.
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
use casemate_wire::control::{EXIT_TRY_LATER, Purpose};
use serde::{Deserialize, Serialize};

use crate::proxy::{End, Proxy, StartError};

/// What the launcher tells a proxy. Only the first count: a proxy that must change is replaced.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// The config's name for the database.
    pub name: String,
    /// The SQLite file, relative to the working directory.
    pub file: String,
    pub migrations: Vec<Migration>,
    pub procedures: Vec<Procedure>,
}

/// What may be called on one channel, for as long as it lasts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    /// Their names, without the database's.
    pub procedures: Vec<String>,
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
            return match error {
                StartError::Unavailable(_) => ExitCode::from(EXIT_TRY_LATER),
                StartError::Invalid(_) => ExitCode::FAILURE,
            };
        }
    };
    control.reporter().ready();
    let mut is_stopping = false;
    loop {
        let event = tokio::select! {
            event = control.next() => event,
            end = proxy.end(is_stopping) => match end {
                End::Deserted => break,
                End::Broken => {
                    tracing::error!("a connection to the database is broken, so the proxy must restart");
                    return ExitCode::FAILURE;
                }
            },
        };
        match event {
            Event::Take(Purpose::Link(peer, terms), end) => {
                let grant = terms.decode().unwrap_or_default();
                let session = proxy.attach(&peer.member.name, &grant, end);
                let reporter = control.reporter();
                tokio::task::spawn_local(async move {
                    reporter.channel_ended(&peer, &session.run().await);
                });
            }
            // Services close their channels when they have moved to the next proxy, or have exited.
            Event::Stop => is_stopping = true,
            _ => {}
        }
    }
    proxy.close().await;
    ExitCode::SUCCESS
}
