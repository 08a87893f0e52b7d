//! Clients that keep asking while a test does something else. Any failed request fails the test.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use super::{Client, Load, Response, request};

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

pub(crate) struct Traffic;

impl Traffic {
    /// Runs `test` beside four clients: two that keep their connections, and two that do not.
    pub(crate) fn during(address: SocketAddr, errand: Errand, test: impl FnOnce(&Load<'_>)) {
        let errands = [true, false, true, false].map(|keeps_alive| {
            let mut caller = Caller {
                address,
                keeps_alive,
                connection: None,
            };
            move || errand(&mut caller)
        });
        Load::of(errands, test);
    }
}
