//! Copies between a service's connection and the server's, and reads none of it.

use std::cell::Cell;
use std::io;
use std::pin::pin;
use std::time::Duration;

use rustix::net::sockopt;
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::time::timeout;

/// In each direction. It holds one TLS record.
const BUFFER: usize = 16 * 1024;
/// A service's own probes reach only this daemon. These find a peer that has vanished, within
/// two minutes, and keep a NAT from forgetting the connection.
const QUIET: Duration = Duration::from_secs(60);
const BETWEEN_PROBES: Duration = Duration::from_secs(10);
const PROBES: u32 = 6;
/// For what a peer sent before it reset the connection, such as its reason.
const LAST_WORDS: Duration = Duration::from_secs(1);

enum Broken {
    Source,
    Sink,
}

/// From now on, however it comes to be closed, even by this process's death, the peer gets a reset.
/// So it cannot take a broken stream for a whole one.
pub(crate) fn arm(stream: &TcpStream) -> io::Result<()> {
    sockopt::set_socket_linger(stream, Some(Duration::ZERO))?;
    stream.set_nodelay(true)
}

/// Returns when both directions have ended, or one has broken. `service` has been armed.
pub(crate) async fn join(mut service: TcpStream, mut server: TcpStream) -> io::Result<()> {
    arm(&server)?;
    for stream in [&service, &server] {
        sockopt::set_tcp_keepidle(stream, QUIET)?;
        sockopt::set_tcp_keepintvl(stream, BETWEEN_PROBES)?;
        sockopt::set_tcp_keepcnt(stream, PROBES)?;
        sockopt::set_socket_keepalive(stream, true)?;
    }
    if copy_both_ways(&mut service, &mut server).await {
        // What the kernel has yet to send must still arrive.
        sockopt::set_socket_linger(&service, None)?;
        sockopt::set_socket_linger(&server, None)?;
    }
    Ok(())
}

/// Tells whether both ended in good order.
async fn copy_both_ways(service: &mut TcpStream, server: &mut TcpStream) -> bool {
    let ((from_service, to_service), (from_server, to_server)) = (service.split(), server.split());
    let is_broken = Cell::new(false);
    let mut up = pin!(copy(from_service, to_server, &is_broken));
    let mut down = pin!(copy(from_server, to_service, &is_broken));
    let (first, rest) = tokio::select! {
        ended = &mut up => (ended.map(Some), down),
        ended = &mut down => (ended.map(|_| None), up),
    };
    match first {
        // If the service has closed both directions, a silent server must not keep its seat.
        Ok(Some(service)) => tokio::select! {
            biased;
            ended = rest => ended.is_ok(),
            _ = service.ready(Interest::ERROR) => false,
        },
        Ok(None) => rest.await.is_ok(),
        Err(Broken::Sink) => {
            is_broken.set(true);
            let _ = timeout(LAST_WORDS, rest).await;
            false
        }
        Err(Broken::Source) => false,
    }
}

/// Gives `source` back once it has ended.
async fn copy<'a>(
    mut source: ReadHalf<'a>,
    mut sink: WriteHalf<'_>,
    is_broken: &Cell<bool>,
) -> Result<ReadHalf<'a>, Broken> {
    let mut buffer = Vec::with_capacity(BUFFER);
    while (source.read_buf(&mut buffer).await).map_err(|_| Broken::Source)? > 0 {
        sink.write_all(&buffer).await.map_err(|_| Broken::Sink)?;
        buffer.clear();
    }
    // The kernel reports a reset once. If a write has heard of it, reads seem to end well.
    if is_broken.get() {
        return Err(Broken::Source);
    }
    sink.shutdown().await.map_err(|_| Broken::Sink)?;
    Ok(source)
}
