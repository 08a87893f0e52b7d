//! A small HTTP client that chooses its own address, which wrk cannot.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::net::{AddressFamily, SocketFlags, SocketType, bind, connect, socket_with, sockopt};
use serde::Serialize;

const PATIENCE: Duration = Duration::from_secs(10);

/// The third byte of an address on loopback. slowhttptest has 0.
#[derive(Clone, Copy)]
pub(crate) enum Range {
    Light = 1,
    Heavy = 2,
}

pub(crate) struct Connection(BufReader<TcpStream>);

impl Connection {
    pub(crate) fn open(range: Range, site: SocketAddr) -> io::Result<Self> {
        static OPENED: AtomicU32 = AtomicU32::new(0);
        // Binding gets slow as one address's ports run out.
        let host = 1 + (OPENED.fetch_add(1, Ordering::Relaxed) % 250) as u8;
        let own = SocketAddr::from((Ipv4Addr::new(127, 0, range as u8, host), 0));
        let socket = socket_with(
            AddressFamily::INET,
            SocketType::STREAM,
            SocketFlags::CLOEXEC,
            None,
        )?;
        bind(&socket, &own)?;
        // It ends with a reset, so that no round leaves sockets in TIME-WAIT for the next.
        sockopt::set_socket_linger(&socket, Some(Duration::ZERO))?;
        connect(&socket, &site)?;
        let socket = TcpStream::from(socket);
        socket.set_read_timeout(Some(PATIENCE))?;
        Ok(Self(BufReader::with_capacity(512, socket)))
    }

    pub(crate) fn send(&mut self, text: &str) -> io::Result<()> {
        self.0.get_mut().write_all(text.as_bytes())
    }

    /// Any status but 200 is an error.
    pub(crate) fn get(&mut self, path: &str) -> io::Result<()> {
        self.send(&format!("GET {path} HTTP/1.1\r\nhost: bench\r\n\r\n"))?;
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if self.0.read_line(&mut head)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let length = |line: &str| line.strip_prefix("content-length: ")?.parse().ok();
        match head.lines().find_map(length) {
            Some(length) if head.starts_with("HTTP/1.1 200") => {
                self.0.read_exact(&mut vec![0; length])
            }
            _ => Err(io::Error::other(head)),
        }
    }
}

/// One client, which asks again when it has been answered.
#[derive(Clone, Copy)]
pub(crate) struct Caller {
    pub range: Range,
    pub path: &'static str,
    pub requests_per_connection: usize,
    /// Between an answer and the next request.
    pub pause: Duration,
}

#[derive(Default)]
struct Calls {
    latencies: Vec<Duration>,
    failures: usize,
}

#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Figures {
    pub rate: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub failures: usize,
}

impl Caller {
    /// Makes at least one request.
    fn call_until(self, site: SocketAddr, is_over: impl Fn() -> bool) -> Calls {
        let (mut calls, mut kept) = (Calls::default(), None);
        loop {
            let began = Instant::now();
            let opened = kept
                .take()
                .map_or_else(|| Connection::open(self.range, site), Ok);
            match opened.and_then(|mut connection| connection.get(self.path).map(|()| connection)) {
                Ok(connection) => {
                    calls.latencies.push(began.elapsed());
                    let is_spent = calls.latencies.len() % self.requests_per_connection == 0;
                    kept = (!is_spent).then_some(connection);
                    sleep(self.pause);
                }
                Err(_) => {
                    calls.failures += 1;
                    sleep(Duration::from_millis(10));
                }
            }
            if is_over() {
                return calls;
            }
        }
    }

    /// So many of it at once.
    pub(crate) fn measure(
        self,
        site: SocketAddr,
        count: usize,
        is_over: impl Fn() -> bool + Sync,
    ) -> Figures {
        let (began, mut all) = (Instant::now(), Calls::default());
        std::thread::scope(|scope| {
            let call = |_| scope.spawn(|| self.call_until(site, &is_over));
            for thread in (0..count).map(call).collect::<Vec<_>>() {
                let calls = thread.join().expect("a caller does not panic");
                all.latencies.extend(calls.latencies);
                all.failures += calls.failures;
            }
        });
        all.latencies.sort();
        let percentile = |part: usize| {
            let latency = all.latencies.get(all.latencies.len() * part / 100);
            latency.unwrap_or(&PATIENCE).as_secs_f64() * 1000.0
        };
        Figures {
            rate: all.latencies.len() as f64 / began.elapsed().as_secs_f64(),
            p50_ms: percentile(50),
            p99_ms: percentile(99),
            failures: all.failures,
        }
    }

    pub(crate) fn measure_for(self, site: SocketAddr, count: usize, length: Duration) -> Figures {
        let end = Instant::now() + length;
        self.measure(site, count, || Instant::now() >= end)
    }
}
