//! Clients that keep asking while a test does something else. Any failed request fails the test.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use super::{Client, Response, pause, request, wait_until};

/// A dispatcher that is being replaced closes a connection after a second of silence. A client that
/// the host has held up for nearly that long connects again.
const STALE: Duration = Duration::from_millis(500);

/// What a client does, over and over.
pub(crate) type Errand = fn(&mut Caller);

pub(crate) struct Caller {
    address: SocketAddr,
    keeps_alive: bool,
    /// With the time of its last request.
    connection: Option<(Client, Instant)>,
}

impl Caller {
    #[track_caller]
    pub(crate) fn ask(&mut self, method: &str, target: &str, body: &str) -> Response {
        let length = format!("Content-Length: {}", body.len());
        let mode = match self.keeps_alive {
            true => "Connection: keep-alive",
            false => "Connection: close",
        };
        let mut bytes = request(method, target, &[&length, mode]);
        bytes.extend(body.bytes());

        let mut client = match self.connection.take() {
            Some((client, used)) if used.elapsed() < STALE => client,
            _ => Client::connect(self.address),
        };
        let used = Instant::now();
        let response = client.ask(bytes);
        match response.field("connection") {
            Some("close") => client.expect_close(),
            _ => self.connection = Some((client, used)),
        }
        response
    }
}

pub(crate) struct Traffic<'scope> {
    /// Each with its count of finished errands.
    clients: Vec<(ScopedJoinHandle<'scope, ()>, &'scope AtomicUsize)>,
    is_over: &'scope AtomicBool,
}

impl Traffic<'_> {
    /// Runs `test` beside four clients: two that keep their connections, and two that do not.
    pub(crate) fn during(address: SocketAddr, errand: Errand, test: impl FnOnce(&Traffic<'_>)) {
        let counts: [AtomicUsize; 4] = Default::default();
        let is_over = &AtomicBool::new(false);
        thread::scope(|scope| {
            let clients = counts.iter().enumerate().map(|(place, count)| {
                let mut caller = Caller {
                    address,
                    keeps_alive: place % 2 == 0,
                    connection: None,
                };
                let client = scope.spawn(move || {
                    while !is_over.load(Ordering::Relaxed) {
                        errand(&mut caller);
                        count.fetch_add(1, Ordering::Relaxed);
                        // Other tests share the processors.
                        pause(1);
                    }
                });
                (client, count)
            });
            let clients = clients.collect();
            let traffic = Traffic { clients, is_over };
            traffic.flows();
            test(&traffic);
            traffic.flows();
        });
    }

    /// Returns when every client has finished another errand.
    #[track_caller]
    pub(crate) fn flows(&self) {
        let count = |(_, count): &(_, &AtomicUsize)| count.load(Ordering::Relaxed);
        let before: Vec<_> = self.clients.iter().map(count).collect();
        for (client, before) in self.clients.iter().zip(before) {
            wait_until("a client to be served", || {
                assert!(!client.0.is_finished(), "a request failed");
                count(client) > before
            });
        }
    }
}

impl Drop for Traffic<'_> {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Relaxed);
    }
}
