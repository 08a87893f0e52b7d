//! Channels on tokio.

use std::future::poll_fn;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker, ready};

use rustix::net::{Shutdown, shutdown};

use crate::{ChannelError, Inbox, Message, Outbox, Socket, TooLarge, system, usage};

/// Splits one end of a channel into its two directions.
pub fn open<Out: Message, In: Message>(end: OwnedFd) -> (Writer<Out>, Reader<In>) {
    resume(end, Inbox::default())
}

/// [`open`], for an end that has been read into `inbox` already, and not written to.
pub fn resume<Out: Message, In: Message>(
    end: OwnedFd,
    inbox: Inbox<In>,
) -> (Writer<Out>, Reader<In>) {
    let socket = Socket::new(end);
    let writer = Writer {
        socket: socket.clone(),
        outbox: Outbox::default(),
    };
    let reader = Reader { socket, inbox };
    (writer, reader)
}

pub struct Reader<M> {
    socket: Socket,
    inbox: Inbox<M>,
}

impl<M: Message> Reader<M> {
    /// The next message. Cancel-safe.
    pub async fn receive(&mut self) -> Result<M, ChannelError> {
        Ok(self.receive_with_descriptor().await?.0)
    }

    /// The next message, and its descriptor as [`Inbox::pop`] gives it. Cancel-safe.
    pub async fn receive_with_descriptor(&mut self) -> Result<(M, Option<OwnedFd>), ChannelError> {
        // A peer that floods its channel takes turns with the others.
        tokio::task::coop::consume_budget().await;
        loop {
            if let Some(message) = self.inbox.pop()? {
                return Ok(message);
            }
            poll_fn(|cx| {
                self.socket
                    .poll_read(cx, |socket| Ok(((), self.inbox.fill(socket)?)))
            })
            .await?;
        }
    }

    /// The next message among those already read, for a caller that handles them as a batch.
    pub fn buffered(&mut self) -> Result<Option<M>, ChannelError> {
        Ok(self.inbox.pop()?.map(|(message, _)| message))
    }

    /// Ends both directions now, whoever still holds the other half.
    pub fn hang_up(self) {
        // It fails only if the channel has already ended.
        let _ = shutdown(self.socket.as_fd(), Shutdown::Both);
    }
}

/// The sending direction, for one task that decides when to write.
pub struct Writer<M> {
    socket: Socket,
    outbox: Outbox<M>,
}

impl<M: Message> Writer<M> {
    /// Queues a message for the next [`Writer::flush`].
    pub fn push(&mut self, message: &M, descriptor: Option<Arc<OwnedFd>>) -> Result<(), TooLarge> {
        self.outbox.push(message, descriptor)
    }

    /// Writes all that is queued. Cancel-safe.
    pub async fn flush(&mut self) -> Result<(), ChannelError> {
        Ok(poll_fn(|cx| {
            self.socket
                .poll_write(cx, |socket| self.outbox.flush(socket))
        })
        .await?)
    }

    /// Waits until the peer has read all that was written. The kernel says so, not the peer.
    /// Cancel-safe.
    pub async fn delivered(&mut self) -> Result<(), ChannelError> {
        let check = |socket: std::os::fd::BorrowedFd<'_>| match system::has_unread(socket)? {
            true => Err(io::ErrorKind::WouldBlock.into()),
            false => Ok(()),
        };
        Ok(poll_fn(|cx| self.socket.poll_write(cx, check)).await?)
    }

    /// Call it after giving up on [`Writer::delivered`], or the next write waits for the peer to read.
    pub fn stop_waiting(&mut self) {
        self.socket.stop_waiting_for_room();
    }

    /// How many bytes wait for a write.
    pub fn unsent(&self) -> usize {
        self.outbox.unsent()
    }

    /// How many of the descriptors pushed last the kernel has not taken. The peer has none of them.
    pub fn unsent_descriptors(&self) -> usize {
        self.outbox.unsent_descriptors()
    }

    /// Ends both directions now. The reader still gets what the peer had sent.
    pub fn hang_up(&self) {
        // It fails only if the channel has already ended.
        let _ = shutdown(self.socket.as_fd(), Shutdown::Both);
    }

    /// Shares this direction among tasks. A task of its own writes, after those that are already
    /// runnable, so all that one turn of the event loop queues leaves in one write.
    ///
    /// [`Sender::send`] refuses while `limit` bytes or more are unsent.
    pub fn share(self, limit: usize) -> Sender<M> {
        let shared = Arc::new(Mutex::new(Shared {
            outbox: Some(self.outbox),
            socket: Arc::downgrade(&self.socket.clone().into_descriptor()),
            pump: None,
            waiting: Vec::new(),
            senders: 1,
        }));
        tokio::spawn(pump(self.socket, shared.clone()));
        Sender { shared, limit }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SendError {
    #[error("the peer is not reading its channel")]
    Full,
    #[error("the peer closed the channel")]
    Closed,
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
}

/// The sending direction, for many tasks. What is queued is still written after the last is dropped.
pub struct Sender<M> {
    shared: Arc<Mutex<Shared<M>>>,
    limit: usize,
}

struct Shared<M> {
    /// Gone once a write has failed.
    outbox: Option<Outbox<M>>,
    socket: std::sync::Weak<OwnedFd>,
    pump: Option<Waker>,
    /// Tasks in [`Sender::flushed`].
    waiting: Vec<Waker>,
    senders: usize,
}

impl<M: Message> Sender<M> {
    pub fn send(&self, message: &M) -> Result<(), SendError> {
        let mut shared = lock(&self.shared);
        let outbox = shared.outbox.as_mut().ok_or(SendError::Closed)?;
        if outbox.unsent() >= self.limit {
            return Err(SendError::Full);
        }
        outbox.push(message, None)?;
        shared.wake_pump();
        Ok(())
    }

    /// How many bytes wait for a write.
    pub fn unsent(&self) -> usize {
        lock(&self.shared).outbox.as_ref().map_or(0, Outbox::unsent)
    }

    /// Writes what the socket has room for, for a thread whose process's event loop is stuck.
    pub fn flush_now(&self) {
        let shared = &mut *lock(&self.shared);
        if let (Some(outbox), Some(socket)) = (&mut shared.outbox, shared.socket.upgrade()) {
            // The task that writes deals with what is left, and with a failure.
            let _ = outbox.flush(socket.as_fd());
        }
    }

    /// Waits until nothing is unsent, or the channel has closed. Cancel-safe.
    pub async fn flushed(&self) {
        poll_fn(|cx| {
            let mut shared = lock(&self.shared);
            if shared
                .outbox
                .as_ref()
                .is_none_or(|outbox| outbox.unsent() == 0)
            {
                return Poll::Ready(());
            }
            if !shared
                .waiting
                .iter()
                .any(|waker| waker.will_wake(cx.waker()))
            {
                shared.waiting.push(cx.waker().clone());
            }
            Poll::Pending
        })
        .await
    }
}

impl<M> Clone for Sender<M> {
    fn clone(&self) -> Self {
        lock(&self.shared).senders += 1;
        Self {
            shared: self.shared.clone(),
            limit: self.limit,
        }
    }
}

impl<M> Drop for Sender<M> {
    fn drop(&mut self) {
        let mut shared = lock(&self.shared);
        shared.senders -= 1;
        if shared.senders == 0 {
            shared.wake_pump();
        }
    }
}

impl<M> Shared<M> {
    fn wake_pump(&mut self) {
        if let Some(pump) = self.pump.take() {
            pump.wake();
        }
    }
}

async fn pump<M: Message>(mut socket: Socket, shared: Arc<Mutex<Shared<M>>>) {
    let mut write = |cx: &mut Context<'_>| {
        let mut shared = lock(&shared);
        let outbox = shared.outbox.as_mut().expect("only this task takes it");
        let written = ready!(socket.poll_write(cx, |socket| outbox.flush(socket)));
        shared.waiting.drain(..).for_each(Waker::wake);
        if written.is_err() {
            shared.outbox = None;
            // A stream with a hole in it is of no use, so let the reader and the peer know.
            let _ = shutdown(socket.as_fd(), Shutdown::Both);
        } else if shared.senders > 0 {
            shared.pump = Some(cx.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(())
    };
    poll_fn(|cx| usage::timed(|| write(cx))).await
}

fn lock<M>(shared: &Mutex<Shared<M>>) -> MutexGuard<'_, Shared<M>> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
