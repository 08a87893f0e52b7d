//! TLS, without the private keys.

use std::rc::Rc;

use crate::client::Client;
use crate::reception::Reception;

pub(crate) enum Protocol {
    Http1,
    Http2,
}

/// Runs the handshake that `unread` begins. From then on the client's I/O is in plain text. `None`
/// if the connection is to be closed. The caller limits the time.
pub(crate) async fn accept(reception: &Rc<Reception>, client: &mut Client) -> Option<Protocol> {
    todo!()
}
