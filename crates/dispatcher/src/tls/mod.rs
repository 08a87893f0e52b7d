//! TLS, without the private keys.
//!
//! - `handshake`: from a client's first byte to a session.
//! - `session`: one connection's records.
//! - `keyring`: the channels to keyd.
//! - `certificates`: which certificate a client is shown.
//! - `signer`: asks keyd for a signature.
//! - `threads`: where handshakes wait for it.

mod certificates;
mod handshake;
mod keyring;
mod session;
mod signer;
mod threads;

use std::rc::Rc;

use casemate_child::meter::{Overhead, metered};
use casemate_wire::Scheme;

pub(crate) use self::keyring::Keyring;
pub(crate) use self::session::Session;
use crate::client::Client;
use crate::reception::Reception;

pub(crate) enum Protocol {
    Http1,
    Http2,
}

/// Runs the handshake that `unread` begins. From then on the client's I/O is in plain text. `None`
/// if the connection is to be closed. The caller limits the time.
pub(crate) async fn accept(reception: &Rc<Reception>, client: &mut Client) -> Option<Protocol> {
    // Boxed, so that it adds nothing to a connection that rests.
    let session = Box::pin(metered(Overhead::Tls, handshake::run(reception, client))).await?;
    client.origin.scheme = Scheme::Https;
    match client.tls.insert(session).protocol() {
        // The certificate was the answer.
        Some(certificates::CHALLENGE) => None,
        Some(keyring::HTTP_2) => Some(Protocol::Http2),
        _ => Some(Protocol::Http1),
    }
}
