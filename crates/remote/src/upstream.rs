//! One connection to the remote proxy, from before it is dialled.
//!
//! It takes messages at once. They wait on this machine, and none leaves before the caller has
//! been told of the login or after the connection is dropped.

use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use casemate_wire::database::{FromProxy, ToProxy};
use casemate_wire::{ChannelError, Reader, Sender};
use tokio::net::UnixStream;

use crate::bridge;
use crate::dial::{DialError, Stream};

type Task<T> = Pin<Box<dyn Future<Output = T>>>;

pub(crate) struct Upstream {
    pub(crate) sender: Sender<ToProxy>,
    reader: Reader<FromProxy>,
    stage: Stage,
}

enum Stage {
    Dialling(Task<Result<(Stream, UnixStream), DialError>>),
    Bridged(Task<io::Result<()>>),
    /// Replies that came before the end are still to be read.
    Ended(Option<io::Error>),
}

pub(crate) enum News {
    LoggedIn,
    Message(FromProxy),
    /// After this or the next, drop the connection.
    NotConnected(DialError),
    Ended(ChannelError),
}

impl Upstream {
    pub(crate) fn new(
        dial: impl Future<Output = Result<Stream, DialError>> + 'static,
    ) -> io::Result<Self> {
        let (local, end) = bridge::pair()?;
        let (writer, reader) = casemate_wire::open(end);
        Ok(Self {
            // The service's channel is not read while much is unsent, which is what bounds this.
            sender: writer.share(usize::MAX),
            reader,
            stage: Stage::Dialling(Box::pin(async { Ok((dial.await?, local)) })),
        })
    }

    /// Moves bytes both ways. It gives messages only if they are `wanted`.
    pub(crate) fn poll(&mut self, cx: &mut Context<'_>, wanted: bool) -> Poll<News> {
        match &mut self.stage {
            Stage::Dialling(dial) => {
                return Poll::Ready(match ready!(dial.as_mut().poll(cx)) {
                    Ok((stream, local)) => {
                        self.stage = Stage::Bridged(Box::pin(bridge::run(stream, local)));
                        News::LoggedIn
                    }
                    Err(error) => News::NotConnected(error),
                });
            }
            Stage::Bridged(bridge) => {
                if let Poll::Ready(result) = bridge.as_mut().poll(cx) {
                    self.stage = Stage::Ended(result.err());
                }
            }
            Stage::Ended(_) => {}
        }
        if !wanted {
            return Poll::Pending;
        }
        let received = ready!(pin!(self.reader.receive()).poll(cx));
        Poll::Ready(match (received, &mut self.stage) {
            (Ok(message), _) => News::Message(message),
            (Err(ChannelError::Closed), Stage::Ended(cause)) => {
                News::Ended(cause.take().map_or(ChannelError::Closed, Into::into))
            }
            (Err(error), _) => News::Ended(error),
        })
    }

    /// The next among the messages already read.
    pub(crate) fn buffered(&mut self) -> Option<News> {
        let next = self.reader.buffered().transpose()?;
        Some(next.map_or_else(News::Ended, News::Message))
    }
}
