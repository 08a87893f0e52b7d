//! Relay: the dispatcher keeps the socket, and forwards single requests.

use std::rc::Rc;

use crate::client::Client;
use crate::decision::Decision;
use crate::reception::Reception;
use crate::refusal::Refusal;
use crate::service::Service;

/// The requests that are relayed to one process.
#[derive(Default)]
pub(crate) struct Streams {}

/// What becomes of an HTTP/1 connection after [`serve`].
pub(crate) enum Next {
    /// The request has been answered and taken out of `unread`, and the sequence has moved on.
    Request,
    /// The filters have passed the request, which is still in `unread`, and its service takes loans.
    Lend(Rc<Service>),
    /// Nothing of a response has been sent, and `unread` begins with the request's head. If
    /// `may_keep_alive`, it is as it came.
    Refuse {
        refusal: Refusal,
        may_keep_alive: bool,
    },
    Close,
    Linger,
}

/// Puts the HTTP/1 request that `unread` begins to the filters, then relays it and its response.
pub(crate) async fn serve(
    reception: &Rc<Reception>,
    client: &mut Client,
    decision: Decision,
) -> Next {
    todo!()
}
