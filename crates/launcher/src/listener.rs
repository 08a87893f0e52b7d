//! Listening sockets. The launcher keeps each one open, so that connections wait for a dispatcher
//! that is being restarted.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use rustix::net::sockopt::set_tcp_nodelay;

use crate::{Error, system};

/// How long the kernel keeps a silent connection from the dispatcher.
const DEFER_SECONDS: i32 = 1;

#[derive(Clone)]
pub(crate) struct Listener {
    pub socket: Arc<OwnedFd>,
    /// With the port that the kernel chose, if 0 was asked for.
    pub address: SocketAddr,
}

impl Listener {
    pub(crate) fn bind(address: SocketAddr) -> Result<Self, Error> {
        Self::open(address).map_err(|error| {
            Error::new(format_args!("cannot listen on {address}: {error}")).help(
                match error.kind() {
                    ErrorKind::AddrInUse => {
                        "stop the program that has this port, or pass `--listen` with another"
                    }
                    ErrorKind::PermissionDenied => "run as root, or use a port above 1023",
                    _ => "use one of this host's addresses, or 0.0.0.0 for all of them",
                },
            )
        })
    }

    fn open(address: SocketAddr) -> io::Result<Self> {
        let socket = TcpListener::bind(address)?;
        // The kernel lowers this to `net.core.somaxconn`.
        rustix::net::listen(&socket, i32::MAX)?;
        socket.set_nonblocking(true)?;
        // Accepted sockets inherit it, which saves a system call on each.
        set_tcp_nodelay(&socket, true)?;
        system::defer_accept(socket.as_fd(), DEFER_SECONDS)?;
        Ok(Self {
            address: socket.local_addr()?,
            socket: Arc::new(socket.into()),
        })
    }
}
