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
use crate::throttle::Throttle;

/// How long to leave connections in the kernel's queue when descriptors or memory run out.
const PAUSE: Duration = Duration::from_millis(100);

/// How many seats are taken away when descriptors run out before seats do. Channels need some too.
const RELIEF: usize = 8;

pub(crate) async fn run(listener: OwnedFd, reception: Rc<Reception>) {
    let mut listener = Socket::new(listener);
    let (mut closing, warning) = (0, Throttle::default());
    let mut has_relieved = false;
    loop {
        match poll_fn(|cx| listener.poll_read(cx, |socket| Ok((accept(socket)?, false)))).await {
            Ok(Some((socket, address))) => {
                has_relieved = false;
                closing += usize::from(reception.packaging.is_full());
                reception.welcome(socket, address);
                // A connection that lost its seat closes in its own task. To wait for each would
                // leave a flood in the kernel's queue, where every client's connection is alike.
                if closing >= reception.packaging.closing {
                    closing = 0;
                    yield_now().await;
                }
            }
            Ok(None) => {}
            // If that frees nothing, those connections are in a queue, and soon leave it.
            Err(error) if is_out_of_descriptors(&error) && !has_relieved && relieve(&reception) => {
                has_relieved = true;
                yield_now().await;
            }
            Err(error) => {
                if warning.is_due() {
                    tracing::warn!("cannot accept connections: {error}");
                }
                tokio::time::sleep(PAUSE).await;
                has_relieved = false;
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
