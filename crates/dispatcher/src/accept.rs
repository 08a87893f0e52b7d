//! Accepts connections.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::rc::Rc;
use std::time::Duration;

use casemate_wire::Socket;
use rustix::io::Errno;
use rustix::net::{SocketFlags, acceptfrom_with};

use crate::reception::Reception;

/// How long to leave connections in the kernel's queue when descriptors or memory run out.
const PAUSE: Duration = Duration::from_millis(100);

pub(crate) async fn run(listener: OwnedFd, reception: Rc<Reception>) {
    let mut listener = Socket::new(listener);
    loop {
        match poll_fn(|cx| listener.poll_read(cx, |socket| Ok((accept(socket)?, false)))).await {
            Ok(Some((socket, address))) => reception.welcome(socket, address),
            Ok(None) => {}
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(PAUSE).await;
            }
        }
    }
}

/// `None` if the client has already gone.
fn accept(listener: BorrowedFd<'_>) -> Result<Option<(OwnedFd, SocketAddr)>, Errno> {
    match acceptfrom_with(listener, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK) {
        Ok((socket, address)) => {
            let mut address = SocketAddr::try_from(address.ok_or(Errno::AFNOSUPPORT)?)?;
            // An IPv4 client of an IPv6 listener is still an IPv4 client.
            address.set_ip(address.ip().to_canonical());
            Ok(Some((socket, address)))
        }
        Err(Errno::CONNABORTED) => Ok(None),
        Err(error) => Err(error),
    }
}
