//! The calls in flight on one channel to a proxy.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use casemate_wire::database::{
    Call, CallId, Failure, FromProxy, Handle, Output, Signature, ToProxy, Value,
};
use casemate_wire::{ChannelError, Context, Reader, SendError, Sender};
use tokio::sync::oneshot;
use tokio::task::AbortHandle;

use super::error::Cause;

/// Bytes of calls that may wait for a proxy that is not reading. Past it, calls are refused.
const UNSENT_CALLS: usize = 32 * 1024 * 1024;

/// Dropping it closes the channel. Each call holds it until it is answered or cancelled.
pub(super) struct Channel {
    sender: Sender<ToProxy>,
    state: Arc<Mutex<State>>,
    delivery: AbortHandle,
}

#[derive(Default)]
struct State {
    ended: bool,
    last_id: u64,
    /// By handle.
    bound: Vec<bool>,
    waiting: HashMap<CallId, oneshot::Sender<Result<Output, Failure>>>,
}

impl Channel {
    pub(super) fn open(end: OwnedFd) -> Arc<Self> {
        let (writer, reader) = casemate_wire::open(end);
        let state = Arc::<Mutex<State>>::default();
        Arc::new(Self {
            // `send` bounds calls, and each brings at most one binding and one cancellation.
            sender: writer.share(usize::MAX),
            delivery: tokio::spawn(deliver(reader, state.clone())).abort_handle(),
            state,
        })
    }

    pub(super) fn is_open(&self) -> bool {
        !self.lock().ended
    }

    /// Queues a call for the write at the end of this turn of the event loop.
    pub(super) fn send(
        &self,
        handle: Handle,
        signature: impl FnOnce() -> Signature,
        context: Context,
        arguments: Vec<Value>,
    ) -> Result<InFlight<'_>, Cause> {
        if self.sender.unsent() >= UNSENT_CALLS {
            return Err(Failure::Overloaded.into());
        }
        let mut state = self.lock();
        if state.ended {
            return Err(Cause::NoProxy);
        }
        let place = handle.0 as usize;
        if state.bound.len() <= place {
            state.bound.resize(place + 1, false);
        }
        if !state.bound[place] {
            self.queue(&ToProxy::Bind(handle, signature()))?;
            state.bound[place] = true;
        }
        state.last_id += 1;
        let id = CallId(state.last_id);
        self.queue(&ToProxy::Call(Call {
            id,
            handle,
            context,
            arguments,
        }))?;
        let (answer, reply) = oneshot::channel();
        state.waiting.insert(id, answer);
        Ok(InFlight {
            channel: self,
            unanswered: Some(id),
            reply,
        })
    }

    fn queue(&self, message: &ToProxy) -> Result<(), Cause> {
        self.sender.send(message).map_err(|error| match error {
            SendError::TooLarge(too_large) => Cause::Arguments(too_large),
            SendError::Full | SendError::Closed => Cause::NoProxy,
        })
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.delivery.abort();
    }
}

async fn deliver(mut reader: Reader<FromProxy>, state: Arc<Mutex<State>>) {
    let Err(error) = deliver_replies(&mut reader, &state).await;
    if !matches!(error, ChannelError::Closed) {
        tracing::error!("dropped the channel to a database proxy: {error}");
    }
    reader.hang_up();
    let mut state = lock(&state);
    state.ended = true;
    state.waiting = HashMap::new();
}

async fn deliver_replies(
    reader: &mut Reader<FromProxy>,
    state: &Mutex<State>,
) -> Result<std::convert::Infallible, ChannelError> {
    loop {
        // All that came in one read is delivered before any caller runs, so that their next calls
        // leave together too.
        let mut next = Some(reader.receive().await?);
        let mut state = lock(state);
        while let Some(FromProxy::Reply(reply)) = next {
            // Nobody waits for a cancelled call.
            if let Some(answer) = state.waiting.remove(&reply.id) {
                let _ = answer.send(reply.outcome);
            }
            next = reader.buffered()?;
        }
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A call that was sent. Dropping it before its reply cancels it.
pub(super) struct InFlight<'a> {
    channel: &'a Channel,
    unanswered: Option<CallId>,
    reply: oneshot::Receiver<Result<Output, Failure>>,
}

impl InFlight<'_> {
    pub(super) async fn reply(mut self) -> Result<Output, Cause> {
        let reply = (&mut self.reply).await;
        self.unanswered = None;
        Ok(reply.map_err(|_| Cause::Lost)??)
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.unanswered
            && self.channel.lock().waiting.remove(&id).is_some()
        {
            // A channel that has closed has cancelled everything.
            let _ = self.channel.queue(&ToProxy::Cancel(id));
        }
    }
}
