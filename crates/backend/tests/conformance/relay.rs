//! A network between a backend and its test server, which can fail.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, OnceLock};
use std::thread;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Trouble {
    /// What the server says next closes the connection instead.
    Cut,
    /// All that the server says is lost.
    Silence,
}

pub(crate) struct Relay {
    pub(crate) port: u16,
    trouble: Arc<OnceLock<Trouble>>,
}

impl Relay {
    /// It lasts until the process ends.
    pub(crate) fn to(server_port: u16) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let relay = Self {
            port: listener.local_addr().unwrap().port(),
            trouble: Arc::default(),
        };
        let trouble = relay.trouble.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect((Ipv4Addr::LOCALHOST, server_port)) else {
                    return;
                };
                carry(
                    client.try_clone().unwrap(),
                    server.try_clone().unwrap(),
                    Arc::default(),
                );
                carry(server, client, trouble.clone());
            }
        });
        relay
    }

    pub(crate) fn fail(&self, trouble: Trouble) {
        self.trouble.get_or_init(|| trouble);
    }
}

fn carry(mut from: TcpStream, mut to: TcpStream, trouble: Arc<OnceLock<Trouble>>) {
    thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            match trouble.get() {
                None if to.write_all(&buffer[..length]).is_ok() => {}
                Some(Trouble::Silence) => {}
                _ => break,
            }
        }
        if trouble.get() != Some(&Trouble::Silence) {
            let _ = to.shutdown(Shutdown::Both);
        }
    });
}
