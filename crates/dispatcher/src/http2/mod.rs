//! HTTP/2: each stream is a request of its own.

use std::rc::Rc;

use crate::client::Client;
use crate::reception::Reception;

/// Serves the connection to its end, and closes it.
pub(crate) async fn serve(reception: Rc<Reception>, client: Client) {
    todo!()
}
