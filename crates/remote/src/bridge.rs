//! Joins a TLS connection to a socket pair, whose other end is then an ordinary channel.

use std::io;
use std::os::fd::OwnedFd;
use std::pin::pin;
use std::time::Duration;

use rustix::net::{AddressFamily, SocketFlags, SocketType, socketpair, sockopt};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};

/// How long the peer's kernel may acknowledge nothing, or have no room, before it counts as gone.
const SILENCE: Duration = Duration::from_secs(5);
/// An idle connection is probed after this long, and then every second.
const IDLE: Duration = Duration::from_secs(2);
/// How long the peer has to read the last bytes and close.
const LINGER: Duration = Duration::from_secs(5);
/// As much as a channel writes at once.
const BUFFER: usize = 64 * 1024;

pub(crate) fn tune(stream: &TcpStream) -> io::Result<()> {
    sockopt::set_tcp_nodelay(stream, true)?;
    sockopt::set_socket_keepalive(stream, true)?;
    sockopt::set_tcp_keepidle(stream, IDLE)?;
    sockopt::set_tcp_keepintvl(stream, Duration::from_secs(1))?;
    // This also takes the place of a count of probes.
    sockopt::set_tcp_user_timeout(stream, SILENCE.as_millis() as u32)?;
    Ok(())
}

/// The end for [`run`], and the end for the channel.
pub(crate) fn pair() -> io::Result<(UnixStream, OwnedFd)> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let (ours, theirs) = socketpair(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    Ok((UnixStream::from_std(ours.into())?, theirs))
}

/// Copies both ways until either side ends. Each direction waits for room before it reads again.
pub(crate) async fn run(
    remote: impl AsyncRead + AsyncWrite,
    mut local: UnixStream,
) -> io::Result<()> {
    let (from_remote, to_remote) = tokio::io::split(remote);
    let (from_local, to_local) = local.split();
    let mut inbound = pin!(inbound(from_remote, to_local));
    tokio::select! {
        received = &mut inbound => received,
        sent = outbound(from_local, to_remote) => {
            // Closing with bytes unread would reset the connection, and lose the last ones sent.
            let _ = tokio::time::timeout(LINGER, inbound).await;
            sent
        }
    }
}

async fn inbound(
    mut remote: impl AsyncRead + Unpin,
    mut local: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER];
    let mut is_wanted = true;
    loop {
        match remote.read(&mut buffer).await {
            Ok(0) => return Ok(()),
            // Frames have lengths, so a close without TLS's notice cuts none short unseen.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
            Err(error) => return Err(error),
            // A channel that has closed may have left replies that are still on their way out.
            Ok(length) => is_wanted = is_wanted && local.write_all(&buffer[..length]).await.is_ok(),
        }
    }
}

async fn outbound(
    mut local: impl AsyncRead + Unpin,
    mut remote: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER];
    // A channel that closes with bytes unread gives an error, after all that it wrote.
    while let Ok(length @ 1..) = local.read(&mut buffer).await {
        remote.write_all(&buffer[..length]).await?;
        remote.flush().await?;
    }
    remote.shutdown().await
}
