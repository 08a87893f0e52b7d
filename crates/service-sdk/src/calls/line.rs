//! A service's channel to the switchboard.
//!
//! HTTP/2 begins at the first call. So a program that never calls holds nothing, and the linker
//! leaves the code out.

use std::any::Any;
use std::future::poll_fn;
use std::os::fd::OwnedFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::{Request, Response};
use casemate_child::meter::{Overhead, metered};
use casemate_wire::call::{self, MAX_CALLS};
use casemate_wire::{ChannelError, Socket};
use hyper::body::{Frame, Incoming, SizeHint};
use hyper::client::conn::http2::{Builder, SendRequest};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::timeout;
use tracing::Dispatch;

use super::error::Cause;
use super::transport::Transport;

/// How long a call waits for a channel: enough for the switchboard to restart.
const CHANNEL_WAIT: Duration = Duration::from_secs(5);

/// How much of a response may arrive unread.
const STREAM_WINDOW: u32 = 128 * 1024;
/// More than all the streams can use, so that an unread response never holds up another.
const CHANNEL_WINDOW: u32 = 1 << 30;
/// A callee's fields may take 64 KiB, and HTTP/2 adds 32 bytes for each.
const MAX_FIELDS: u32 = 1024 * 1024;

pub(crate) struct Line {
    /// The newest channel. An older one closes when its last call ends.
    channel: watch::Sender<Channel>,
    calls: Arc<Semaphore>,
}

enum Channel {
    Absent,
    /// With the event loop that is to drive it.
    Unused(OwnedFd, Handle),
    /// By the task that holds a clone of this.
    Opening(Arc<()>),
    /// A `SendRequest`, whose type would bring its code into every program.
    Open(Box<dyn Any + Send + Sync>),
}

impl Default for Line {
    fn default() -> Self {
        Self {
            channel: watch::Sender::new(Channel::Absent),
            calls: Arc::new(Semaphore::new(MAX_CALLS)),
        }
    }
}

impl Line {
    /// Takes a new or replacement channel. Call it inside the runtime.
    pub(crate) fn connect(&self, end: OwnedFd) {
        (self.channel).send_replace(Channel::Unused(end, Handle::current()));
    }

    /// The call counts toward the limit until the permit is dropped.
    pub(super) async fn send(
        &self,
        request: Request<Body>,
    ) -> Result<(Response<Incoming>, OwnedSemaphorePermit), Cause> {
        let permit = self.calls.clone().try_acquire_owned();
        let permit = permit.map_err(|_| Cause::TooMany)?;
        let mut request = request.map(Upload);
        loop {
            let sender = timeout(CHANNEL_WAIT, self.sender()).await;
            let mut sender = sender.map_err(|_| Cause::NoSwitchboard)?;
            match sender.try_send_request(request).await {
                Ok(response) => return Ok((response, permit)),
                Err(mut error) => match error.take_message() {
                    // The channel had closed, and none of it was sent.
                    Some(unsent) => request = unsent,
                    None => return Err(Cause::cut(error.into_error())),
                },
            }
        }
    }

    async fn sender(&self) -> SendRequest<Upload> {
        let mut changes = self.channel.subscribe();
        loop {
            let is_unused = match &*changes.borrow_and_update() {
                Channel::Open(open) => match open.downcast_ref::<SendRequest<Upload>>() {
                    Some(sender) if !sender.is_closed() => return sender.clone(),
                    _ => false,
                },
                other => matches!(other, Channel::Unused(..)),
            };
            if is_unused {
                self.begin_opening();
            }
            // It fails only without the sender, which `self` holds.
            let _ = changes.changed().await;
        }
    }

    /// In a task, since the call that asked may be dropped.
    fn begin_opening(&self) {
        let (mut taken, ticket) = (None, Arc::new(()));
        self.channel.send_if_modified(|channel| {
            match std::mem::replace(channel, Channel::Opening(ticket.clone())) {
                Channel::Unused(end, runtime) => taken = Some((end, runtime)),
                other => *channel = other,
            }
            false
        });
        let Some((end, runtime)) = taken else { return };
        let line = self.channel.clone();
        runtime.spawn(async move {
            match open(end).await {
                Ok(sender) => drop(line.send_if_modified(|channel| {
                    let is_wanted =
                        matches!(channel, Channel::Opening(own) if Arc::ptr_eq(own, &ticket));
                    if is_wanted {
                        *channel = Channel::Open(Box::new(sender));
                    }
                    is_wanted
                })),
                Err(ChannelError::Closed) => {}
                Err(error) => tracing::error!("lost the channel to the switchboard: {error}"),
            }
        });
    }
}

async fn open(end: OwnedFd) -> Result<SendRequest<Upload>, ChannelError> {
    let mut socket = Socket::new(end);
    call::greet(&mut socket).await?;
    call::await_greeting(&mut socket).await?;
    let mut builder = Builder::new(Silent);
    builder
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CHANNEL_WINDOW)
        .initial_max_send_streams(MAX_CALLS)
        .max_header_list_size(MAX_FIELDS)
        .max_concurrent_reset_streams(MAX_CALLS)
        // It counts for the whole life of a channel, whose peer is trusted.
        .max_local_error_reset_streams(None);
    let opened = builder.handshake(Transport(socket)).await;
    let (sender, connection) = opened.map_err(|_| ChannelError::Closed)?;
    hyper::rt::Executor::execute(&Silent, connection);
    Ok(sender)
}

/// Runs hyper's tasks without their events: h2 traces fields, and those may hold tokens.
#[derive(Clone)]
struct Silent;

impl<F: Future + Send + 'static> hyper::rt::Executor<F> for Silent {
    fn execute(&self, task: F) {
        tokio::spawn(metered(Overhead::Channels, async move {
            let (mut task, silence) = (pin!(task), Dispatch::none());
            poll_fn(|cx| tracing::dispatcher::with_default(&silence, || task.as_mut().poll(cx)))
                .await;
        }));
    }
}

/// A request's body without its empty pieces, of which h2 allows a peer only a few, or its trailers.
struct Upload(Body);

impl HttpBody for Upload {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        loop {
            // A panic would end the task that every call depends on.
            let polled = catch_unwind(AssertUnwindSafe(|| Pin::new(&mut self.0).poll_frame(cx)));
            match ready!(polled.map_err(|_| axum::Error::new("the request's body panicked"))?) {
                Some(Ok(frame)) if frame.data_ref().is_none_or(Bytes::is_empty) => {}
                other => return Poll::Ready(other),
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}
