//! Accepts connections.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::rc::Rc;
use std::time::Duration;

use casemate_wire::Socket;
use rustix::io::Errno;
use rustix::net::{SocketFlags, acceptfrom_with};
use tokio::task::yield_now;

use crate::reception::Reception;

/// How long to leave connections in the kernel's queue when descriptors or memory run out.
const PAUSE: Duration = Duration::from_millis(100);

/// How many seats are taken away when descriptors run out before seats do. Channels need some too.
const RELIEF: usize = 8;

pub(crate) async fn run(listener: OwnedFd, reception: Rc<Reception>) {
    let mut listener = Socket::new(listener);
    loop {
        match poll_fn(|cx| listener.poll_read(cx, |socket| Ok((accept(socket)?, false)))).await {
            Ok(Some((socket, address))) => {
                let was_full = reception.packaging.is_full();
                reception.welcome(socket, address);
                if was_full {
                    // The connection that lost its seat closes in its own task.
                    yield_now().await;
                }
            }
            Ok(None) => {}
            Err(error) if is_out_of_descriptors(&error) && relieve(&reception) => yield_now().await,
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(PAUSE).await;
            }
        }
    }
}

fn is_out_of_descriptors(error: &io::Error) -> bool {
    matches!(
        Errno::from_io_error(error),
        Some(Errno::MFILE | Errno::NFILE)
    )
}

/// False if no seat could be taken away.
fn relieve(reception: &Reception) -> bool {
    (0..RELIEF).take_while(|_| reception.displace(None)).count() > 0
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
