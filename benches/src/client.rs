//! A small HTTP client that chooses its own address on loopback, which wrk cannot.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::net::{AddressFamily, SocketFlags, SocketType, bind, connect, socket_with, sockopt};
use serde::Serialize;

const PATIENCE: Duration = Duration::from_secs(10);

/// `Range(N)` is 127.0.N.0/24. wrk and slowhttptest are in range 0.
#[derive(Clone, Copy)]
pub struct Range(pub u8);

pub struct Connection(BufReader<TcpStream>);

impl Connection {
    pub fn open(range: Range, site: SocketAddr) -> io::Result<Self> {
        static OPENED: AtomicU32 = AtomicU32::new(0);
        // Binding gets slow as one address's ports run out.
        let host = 1 + (OPENED.fetch_add(1, Ordering::Relaxed) % 250) as u8;
        let own = SocketAddr::from((Ipv4Addr::new(127, 0, range.0, host), 0));
        let flags = SocketFlags::CLOEXEC;
        let socket = socket_with(AddressFamily::INET, SocketType::STREAM, flags, None)?;
        bind(&socket, &own)?;
        // It ends with a reset, so that no round leaves sockets in TIME-WAIT for the next.
        sockopt::set_socket_linger(&socket, Some(Duration::ZERO))?;
        // The first also limits the wait in `connect`.
        for direction in [sockopt::Timeout::Send, sockopt::Timeout::Recv] {
            sockopt::set_socket_timeout(&socket, direction, Some(PATIENCE))?;
        }
        connect(&socket, &site)?;
        Ok(Self(BufReader::new(TcpStream::from(socket))))
    }

    pub fn send(&mut self, text: &str) -> io::Result<()> {
        self.0.get_mut().write_all(text.as_bytes())
    }

    /// Gives the status once the whole response has come. `on_content` is told the size of each
    /// piece of the body, as it is read.
    pub fn fetch(&mut self, path: &str, mut on_content: impl FnMut(usize)) -> io::Result<u16> {
        self.send(&format!("GET {path} HTTP/1.1\r\nhost: bench\r\n\r\n"))?;
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            head += &self.line()?;
        }
        let length = |line: &str| line.strip_prefix("content-length: ")?.parse().ok();
        match head.lines().find_map(length) {
            Some(length) => self.skip(length, &mut on_content)?,
            None => loop {
                let size = usize::from_str_radix(self.line()?.trim(), 16);
                let size = size.map_err(io::Error::other)?;
                self.skip(size, &mut on_content)?;
                self.0.read_exact(&mut [0; 2])?;
                if size == 0 {
                    break;
                }
            },
        }
        let status = head.get(9..12).and_then(|status| status.parse().ok());
        status.ok_or_else(|| io::Error::other(head))
    }

    pub fn socket(&self) -> &TcpStream {
        self.0.get_ref()
    }

    /// Any status but 200 is an error.
    pub fn get(&mut self, path: &str) -> io::Result<()> {
        match self.fetch(path, |_| ())? {
            200 => Ok(()),
            status => Err(io::Error::other(format!("{path} answered {status}"))),
        }
    }

    fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        match self.0.read_line(&mut line)? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(line),
        }
    }

    fn skip(&mut self, mut left: usize, on_content: &mut impl FnMut(usize)) -> io::Result<()> {
        while left > 0 {
            let size = self.0.fill_buf()?.len().min(left);
            if size == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            self.0.consume(size);
            on_content(size);
            left -= size;
        }
        Ok(())
    }
}

/// One client, which asks again when it has been answered.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub range: Range,
    pub path: &'a str,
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
pub struct Figures {
    /// Those that were answered with 200.
    pub requests: usize,
    pub rate: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub failures: usize,
}

impl<'a> Caller<'a> {
    /// It keeps its connection, and does not pause.
    pub fn new(range: Range, path: &'a str) -> Self {
        Self {
            range,
            path,
            requests_per_connection: usize::MAX,
            pause: Duration::ZERO,
        }
    }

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

    /// So many of it at once, each on a thread.
    pub fn measure(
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
            requests: all.latencies.len(),
            rate: all.latencies.len() as f64 / began.elapsed().as_secs_f64(),
            p50_ms: percentile(50),
            p99_ms: percentile(99),
            failures: all.failures,
        }
    }

    pub fn measure_for(self, site: SocketAddr, count: usize, length: Duration) -> Figures {
        let end = Instant::now() + length;
        self.measure(site, count, || Instant::now() >= end)
    }
}
