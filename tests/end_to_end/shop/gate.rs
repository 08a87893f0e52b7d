//! A port on loopback that leads to another, until a test says otherwise.

use std::io;
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread::spawn;

use crate::harness::wait_until;

/// What becomes of each new connection.
#[derive(Clone, Copy)]
pub(super) enum Way {
    Closed,
    /// It stays open, and is never answered.
    Held,
    To(u16),
}

pub(super) struct Gate {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

struct State {
    way: Way,
    held: Vec<TcpStream>,
}

impl Gate {
    pub(super) fn new(way: Way) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let port = listener.local_addr().unwrap().port();
        let held = Vec::new();
        let state = Arc::new(Mutex::new(State { way, held }));
        let shared = state.clone();
        spawn(move || {
            for near in listener.incoming().flatten() {
                let mut state = shared.lock().unwrap();
                match state.way {
                    Way::Closed => {}
                    Way::Held => state.held.push(near),
                    Way::To(port) => _ = join(near, port),
                }
            }
        });
        Self { port, state }
    }

    pub(super) fn set(&self, way: Way) {
        self.state.lock().unwrap().way = way;
    }

    #[track_caller]
    pub(super) fn wait_until_it_holds_one(&self) {
        wait_until("a connection", || {
            !self.state.lock().unwrap().held.is_empty()
        });
    }
}

fn join(near: TcpStream, port: u16) -> io::Result<()> {
    let far = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    for (mut from, mut to) in [(near.try_clone()?, far.try_clone()?), (far, near)] {
        spawn(move || {
            let _ = io::copy(&mut from, &mut to);
            to.shutdown(Shutdown::Write)
        });
    }
    Ok(())
}
