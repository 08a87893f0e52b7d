//! The dispatcher: it accepts a listener's connections, reads each request head, and lends the
//! client's socket to the service that the head is routed to.
//!
//! It trusts the launcher, and neither clients nor services. It holds the listening socket, a copy
//! of every client's socket, the route table, and the site's error pages.
//!
//! - `accept`: new connections.
//! - `client`: a connection, and the little I/O that the dispatcher does on it.
//! - `reception`: waits for a head, and decides what becomes of it.
//! - `refusal`: the dispatcher's own answers.
//! - `routing`: the route table, and what the settings say.
//! - `service`: one service's terms and processes.
//! - `admission`: how a request gets a `place` in one of them.
//! - `fairness`: whose turn it is, by address `range`.
//! - `borrower`: the processes that sockets are lent to.
//! - `handoff`: loans to one of them.
//! - `changes`: new settings, retired processes, and services that are broken or stopped.
//! - `tally`: counts what is bounded.
#![forbid(unsafe_code)]

mod accept;
mod admission;
mod balancer;
mod borrower;
mod changes;
mod client;
mod conversation;
mod decision;
mod fairness;
mod handoff;
mod http2;
mod link;
mod opening;
mod packaging;
mod place;
mod range;
mod reception;
mod redirect;
mod refusal;
mod relay;
mod routing;
mod rules;
mod seats;
mod service;
mod settings;
mod slow_readers;
mod tally;
#[cfg(test)]
mod tests;
mod tls;

use std::process::ExitCode;

use casemate_child::{Control, Event};
use casemate_wire::control::{Purpose, Role};

use tokio::task::{JoinSet, spawn_local};

use crate::link::Link;
use crate::reception::Reception;
pub use crate::settings::*;

pub fn main() -> ExitCode {
    match casemate_child::run(dispatch) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn dispatch(mut control: Control<Settings>, settings: Settings) {
    let reception = Reception::new(settings);
    spawn_local(slow_readers::run(reception.clone()));
    let mut accepting = JoinSet::new();
    control.reporter().ready();
    loop {
        // A dispatcher that is stopping still lends, so it still needs to hear of processes.
        let event = tokio::select! {
            event = control.next() => event,
            () = reception.drained(), if reception.is_stopping() => return,
        };
        match event {
            Event::Take(Purpose::Listener, listener) if !reception.is_stopping() => {
                accepting.spawn_local(accept::run(listener, reception.clone()));
            }
            Event::Take(Purpose::Link(peer, _), end) if peer.member.role == Role::Keyd => {
                reception.keyring.expect(peer.instance);
                let (reception, reporter) = (reception.clone(), control.reporter());
                spawn_local(async move {
                    if let Err(error) = reception.keyring.serve(peer.instance, end).await {
                        reporter.channel_ended(&peer, &error);
                    }
                });
            }
            Event::Take(Purpose::Link(peer, _), end) => {
                let Some(link) = Link::new(&reception, &peer) else {
                    continue;
                };
                let reporter = control.reporter();
                spawn_local(async move {
                    if let Err(error) = link.run(end).await {
                        reporter.channel_ended(&peer, &error);
                    }
                });
            }
            Event::Settings(settings) => {
                if !settings.has_error_pages {
                    refusal::use_pages(Default::default());
                }
                reception.apply(settings);
            }
            Event::Retire(instance) => {
                reception.keyring.retire(instance);
                reception.retire_instance(instance);
            }
            Event::Outlook(member, outlook) => reception.set_outlook(&member.name, outlook),
            Event::Stop => {
                // What it has not accepted stays in the socket's queue, for the next dispatcher.
                accepting.abort_all();
                reception.stop();
            }
            Event::Published(publication) => refusal::use_pages(publication.error_pages),
            Event::Take(..) | Event::Note(..) | Event::Answer(..) => {}
        }
    }
}
