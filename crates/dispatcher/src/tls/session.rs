//! One connection's records. It does no I/O but on the socket that it is handed.
//!
//! rustls is never left holding plain text, so only the socket can have news for a reader.

use std::io::{self, BufRead, IoSlice, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::task::{Context, Poll, ready};

use casemate_wire::Socket;
use rustix::net::{RecvFlags, SendFlags, recv};
use rustls::{ProtocolVersion, ServerConnection};

/// Room for the largest record.
const READ_SIZE: usize = 17 * 1024;

/// The most bytes of records that wait for room in the socket.
const MAX_UNSENT: usize = 32 * 1024;

pub(crate) struct Session {
    connection: ServerConnection,
    /// The client has no more to send, whether or not it said so. HTTP frames every request, so
    /// one that was cut short is known by that.
    has_ended: bool,
}

impl Session {
    pub(super) fn new(mut connection: ServerConnection) -> Box<Self> {
        connection.set_buffer_limit(Some(MAX_UNSENT));
        Box::new(Self {
            connection,
            has_ended: false,
        })
    }

    /// Whether the next records may be a hello, whose answer needs a signature.
    pub(super) fn awaits_hello(&self) -> bool {
        // TLS 1.3 asks for a second hello if the first has no key share that suits.
        !self.is_tls_1_2() && self.connection.negotiated_key_exchange_group().is_none()
    }

    pub(super) fn is_tls_1_2(&self) -> bool {
        self.connection.protocol_version() == Some(ProtocolVersion::TLSv1_2)
    }

    pub(super) fn is_handshaking(&self) -> bool {
        self.connection.is_handshaking()
    }

    pub(super) fn protocol(&self) -> Option<&[u8]> {
        self.connection.alpn_protocol()
    }

    /// Appends what the records say to `plain`.
    pub(super) fn absorb(&mut self, mut records: &[u8], plain: &mut Vec<u8>) -> io::Result<()> {
        while !records.is_empty() && !self.has_ended {
            self.connection.read_tls(&mut records)?;
            let state = self.connection.process_new_packets();
            self.has_ended = state.map_err(io::Error::other)?.peer_has_closed();
            let mut reader = self.connection.reader();
            while let Ok(chunk @ [_, ..]) = reader.fill_buf() {
                plain.extend_from_slice(chunk);
                let length = chunk.len();
                reader.consume(length);
            }
        }
        Ok(())
    }

    /// Those that wait to be sent.
    pub(super) fn take_records(&mut self) -> Vec<u8> {
        let mut records = Vec::new();
        while let Ok(1..) = self.connection.write_tls(&mut records) {}
        records
    }

    /// What is left to send: the records that wait, then `close_notify` or the alert of a failure.
    pub(crate) fn farewell(mut self: Box<Self>) -> Vec<u8> {
        self.connection.send_close_notify();
        self.take_records()
    }

    /// As [`Socket::receive`].
    pub(crate) fn receive(&mut self, socket: &Socket, plain: &mut Vec<u8>) -> io::Result<usize> {
        let before = plain.len();
        while plain.len() == before && !self.has_ended {
            self.read(socket.as_fd(), plain)?;
        }
        Ok(plain.len() - before)
    }

    /// As [`Socket::poll_receive`].
    pub(crate) fn poll_receive(
        &mut self,
        cx: &mut Context<'_>,
        socket: &mut Socket,
        plain: &mut Vec<u8>,
    ) -> Poll<io::Result<usize>> {
        let before = plain.len();
        while plain.len() == before && !self.has_ended {
            ready!(socket.poll_read(cx, |socket| Ok(((), self.read(socket, plain)?))))?;
        }
        Poll::Ready(Ok(plain.len() - before))
    }

    /// Tells whether it emptied the socket.
    fn read(&mut self, socket: BorrowedFd<'_>, plain: &mut Vec<u8>) -> io::Result<bool> {
        let mut buffer = [MaybeUninit::uninit(); READ_SIZE];
        let ((records, _), length) = recv(socket, &mut buffer, RecvFlags::DONTWAIT)?;
        self.absorb(records, plain)?;
        self.has_ended |= length == 0;
        Ok(length < READ_SIZE)
    }

    /// Writes to the socket only when no more can wait.
    pub(crate) fn poll_send(
        &mut self,
        cx: &mut Context<'_>,
        socket: &mut Socket,
        plain: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if let taken @ 1.. = self.connection.writer().write_vectored(plain)? {
            return Poll::Ready(Ok(taken));
        }
        // Any room is progress, which is what a slow client is judged by.
        let flushed = self.poll_flush(cx, socket)?;
        match self.connection.writer().write_vectored(plain)? {
            0 if flushed.is_pending() => Poll::Pending,
            taken => Poll::Ready(Ok(taken)),
        }
    }

    pub(crate) fn poll_flush(
        &mut self,
        cx: &mut Context<'_>,
        socket: &mut Socket,
    ) -> Poll<io::Result<()>> {
        while self.connection.wants_write() {
            match self.connection.write_tls(&mut Polled { cx, socket }) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Poll::Pending,
                written => written?,
            };
        }
        Poll::Ready(Ok(()))
    }
}

/// A socket as rustls writes to it. After `WouldBlock`, the task is woken when there is room.
struct Polled<'a, 'b> {
    cx: &'a mut Context<'b>,
    socket: &'a mut Socket,
}

impl Write for Polled<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, bytes: &[IoSlice<'_>]) -> io::Result<usize> {
        match self.socket.poll_send(self.cx, bytes, SendFlags::empty()) {
            Poll::Ready(sent) => sent,
            Poll::Pending => Err(io::ErrorKind::WouldBlock.into()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
