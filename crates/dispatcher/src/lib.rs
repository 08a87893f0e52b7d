//! The dispatcher: it accepts a listener's connections, reads each request head, and lends the
//! client's socket to the service that the head is routed to.
//!
//! It trusts the launcher, and neither clients nor services. It holds the listening socket, a copy
//! of every client's socket, and the route table.
//!
//! - `accept`: new connections.
//! - `client`: a connection, and the little I/O that the dispatcher does on it.
//! - `reception`: waits for a head, and decides what becomes of it.
//! - `refusal`: the dispatcher's own answers.
//! - `routing`: the route table, and what the settings say.
//! - `service`: the connections that wait for a service.
//! - `handoff`: loans to one process of a service.
//! - `tally`: counts what is bounded.
#![forbid(unsafe_code)]

mod accept;
mod client;
mod handoff;
mod reception;
mod refusal;
mod routing;
mod service;
mod tally;

use std::process::ExitCode;
use std::time::Duration;

use casemate_child::{Control, Event};
use casemate_wire::control::Purpose;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_local;

use crate::reception::Reception;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub head_timeout: Duration,
    pub idle_timeout: Duration,
    pub services: Vec<ServiceSettings>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ServiceSettings {
    pub name: String,
    /// Already checked: each parses, and none ties with another.
    pub routes: Vec<String>,
    /// How many connections may wait for the service.
    pub queue: usize,
}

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
    let mut accepting = None;
    loop {
        match control.next().await {
            Event::Take(Purpose::Listener, listener) => {
                accepting = Some(spawn_local(accept::run(listener, reception.clone())));
                control.reporter().ready();
            }
            Event::Take(Purpose::Link(peer), end) => {
                handoff::start(&reception, peer, end, control.reporter());
            }
            Event::Settings(settings) => reception.apply(settings),
            Event::Take(..) | Event::Note(..) => {}
            Event::Stop => break,
        }
    }
    if let Some(accepting) = accepting {
        accepting.abort();
    }
    reception.drain().await;
}
