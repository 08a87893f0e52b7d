//! The filters in the dispatcher. Each range is a /24 of loopback.

mod crowds;
mod persistence;
mod readers;
mod rules;

use std::io::{ErrorKind, Read};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};

use rustix::net::sockopt::set_socket_recv_buffer_size;
use rustix::net::{AddressFamily, SocketFlags, SocketType, bind, connect, socket_with};

use crate::harness::{Client, PLAIN, Site};

pub(crate) const HEAVY: u8 = 1;
pub(crate) const LIGHT: u8 = 2;

pub(crate) fn tests() -> Vec<libtest_mimic::Trial> {
    let tests = [
        readers::tests(),
        crowds::tests(),
        persistence::tests(),
        rules::tests(),
    ];
    tests.into_iter().flatten().collect()
}

/// No timeout ends a connection before the test does. `more` begins with keys of the listener.
pub(crate) fn config(more: &str) -> String {
    format!(
        "{PLAIN}\n[[listener]]\naddress = '127.0.0.1:0'\n\
         head_timeout = '5m'\nidle_timeout = '5m'\n{more}\n"
    )
}

/// From 127.0.`range`.`host`, with the least buffer that the kernel allows.
#[track_caller]
fn connect_from(site: &Site, range: u8, host: u8) -> Client {
    let (family, flags) = (AddressFamily::INET, SocketFlags::CLOEXEC);
    let socket = socket_with(family, SocketType::STREAM, flags, None).unwrap();
    set_socket_recv_buffer_size(&socket, 1).unwrap();
    let own = SocketAddr::from((Ipv4Addr::new(127, 0, range, host), 0));
    bind(&socket, &own).unwrap();
    connect(&socket, &site.addresses[0]).unwrap();
    Client::from(TcpStream::from(socket))
}

#[track_caller]
pub(crate) fn send(site: &Site, range: u8, bytes: impl AsRef<[u8]>) -> Client {
    crowd(site, range, 1, bytes).remove(0)
}

/// From many addresses of one range.
#[track_caller]
pub(crate) fn crowd(site: &Site, range: u8, count: usize, bytes: impl AsRef<[u8]>) -> Vec<Client> {
    let hosts = (1..=200).cycle().take(count);
    let clients = hosts.map(|host| {
        let mut client = connect_from(site, range, host);
        client.send(&bytes);
        client
    });
    clients.collect()
}

/// Whether the site has closed or reset the connection. It takes nothing that was sent.
fn has_ended(client: &Client) -> bool {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    let mut socket = [PollFd::new(client.socket(), PollFlags::RDHUP)];
    poll(&mut socket, Some(&Timespec::default())) == Ok(1)
}

fn count_ended(clients: &[Client]) -> usize {
    clients.iter().filter(|client| has_ended(client)).count()
}

#[track_caller]
fn expect_reset(client: &Client) {
    let rest = client.socket().take(1 << 20).read_to_end(&mut Vec::new());
    assert_eq!(rest.unwrap_err().kind(), ErrorKind::ConnectionReset);
}
