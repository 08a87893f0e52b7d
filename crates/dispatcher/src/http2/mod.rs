//! HTTP/2: each stream is a request of its own.
//!
//! - `connection`: h2's state, its limits, and the connection's end. `transport` is its I/O.
//! - `stream`: one request, in a task of its own. `head` writes it as HTTP/1.
//! - `upload` and `download`: the two bodies, and their windows.
//! - `shared`: what a connection's streams have in common. `demand` counts them by service.
//! - `budget`: bounds what all connections hold.

mod budget;
mod connection;
mod demand;
mod download;
mod head;
mod shared;
mod stream;
mod transport;
mod upload;

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;

use tracing::Dispatch;

use self::transport::Transport;
use crate::client::Client;
use crate::reception::Reception;
use crate::switchboard::Caller;

/// Serves the connection to its end, and closes it. With a `caller`, it is that one's channel.
pub(crate) async fn serve(reception: Rc<Reception>, client: Client, caller: Option<Rc<Caller>>) {
    let transport = RefCell::new(Transport::new(client, caller));
    {
        let mut running = pin!(connection::run(reception, &transport));
        // h2 logs what clients do wrong, so any of them could fill the log, and it traces cookies.
        let silence = Dispatch::none();
        poll_fn(|cx| tracing::dispatcher::with_default(&silence, || running.as_mut().poll(cx)))
            .await;
    }
    // A client may send a window or a ping at any time.
    let Transport { client, caller, .. } = transport.into_inner();
    match caller {
        Some(_) => client.linger_briefly().await,
        None => client.linger().await,
    }
}
