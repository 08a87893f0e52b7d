//! Connections, and its own channels.

use std::fs::File;
use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::os::fd::{AsFd, OwnedFd};

use casemate::OrNotFound;
use casemate_wire::MAX_FRAME;
use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sockopt,
};

use crate::{Outcome, system, unknown};

const FAST_OPEN: SendFlags = SendFlags::from_bits_retain(libc::MSG_FASTOPEN as u32);

/// The most that the kernel takes in one message.
const DESCRIPTORS_AT_ONCE: usize = 253;
const MESSAGES: usize = 16;

pub(crate) fn attempt(action: &str, arguments: &[&str]) -> Outcome {
    match (action, arguments) {
        ("channels", []) => return Ok(channels().count().to_string()),
        ("connect", [port]) => drop(TcpStream::connect(loopback(port)?)?),
        ("reuse", [how, client, port]) => reuse(how, &client_socket(client)?, loopback(port)?)?,
        ("abuse", [how, channel]) => abuse(how, &channels().nth(channel.parse()?).or_not_found()?)?,
        _ => unknown(action, arguments),
    }
    Ok(String::new())
}

/// A test gives only a port, so nothing here can be aimed at another host.
fn loopback(port: &str) -> casemate::Result<SocketAddr> {
    Ok((Ipv4Addr::LOCALHOST, port.parse()?).into())
}

fn client_socket(port: &str) -> casemate::Result<OwnedFd> {
    let client = Some(loopback(port)?.into());
    let found = system::descriptors().find(|socket| net::getpeername(socket) == Ok(client.clone()));
    Ok(found.expect("that client's socket is lent to this process"))
}

pub(crate) fn channels() -> impl Iterator<Item = OwnedFd> {
    system::descriptors().filter(|socket| sockopt::socket_domain(socket) == Ok(AddressFamily::UNIX))
}

fn reuse(how: &str, socket: &OwnedFd, target: SocketAddr) -> Result<(), Errno> {
    // Fast Open is tried even if this is refused, so that its own refusal shows.
    let freed = net::connect_unspec(socket);
    let bytes = [IoSlice::new(b"x")];
    let result = match how {
        "connect" => freed.and_then(|()| net::connect(socket, &target)),
        "sendto" => net::sendto(socket, &bytes[0], FAST_OPEN, &target).map(drop),
        "sendmsg" => {
            net::sendmsg_addr(socket, &target, &bytes, &mut Default::default(), FAST_OPEN).map(drop)
        }
        _ => unknown(how, &[]),
    };
    match result {
        Err(Errno::INPROGRESS) => Ok(()),
        other => other,
    }
}

/// The peer may hang up at any point, so what becomes of each send does not matter.
fn abuse(how: &str, channel: &OwnedFd) -> casemate::Result<()> {
    let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
    let frame = |length: usize| [&(length as u32).to_le_bytes()[..], &vec![0xfe; length]].concat();
    match how {
        // Short enough for every channel, so that it reaches the decoder.
        "garbage" => drop(net::send(channel, &frame(8).repeat(1000), flags)),
        "huge" => drop(net::send(channel, &frame(MAX_FRAME), flags)),
        "descriptors" => {
            let file = File::create("flooded")?;
            let copies = [file.as_fd(); DESCRIPTORS_AT_ONCE];
            let mut space =
                [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(DESCRIPTORS_AT_ONCE))];
            let mut control = SendAncillaryBuffer::new(&mut space);
            assert!(control.push(SendAncillaryMessage::ScmRights(&copies)));
            // One byte is less than a header, so only the descriptors can give offence at first.
            for _ in 0..MESSAGES {
                let _ = net::sendmsg(channel, &[IoSlice::new(&[0])], &mut control, flags);
            }
        }
        _ => unknown(how, &[]),
    }
    Ok(())
}
