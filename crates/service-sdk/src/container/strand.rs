//! A future's polls, as work of a request.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::Container;
use super::turns::Place;
use crate::budget::{Listener, Overspent};

pub(crate) struct Strand {
    pub container: Arc<Container>,
    listener: Option<Listener>,
    place: Place,
}

impl Strand {
    pub(crate) fn new(container: Arc<Container>) -> Self {
        Self {
            listener: container.guard.clone().map(Listener::new),
            place: Place::new(container.priority),
            container,
        }
    }

    /// Runs `work` when the request's class has its turn. After an error, drop what it polls.
    pub(crate) fn poll<T>(
        &mut self,
        cx: &mut Context<'_>,
        work: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<Result<T, Overspent>> {
        self.listen(cx)?;
        // Work that another strand of the request awaits has that one's turn.
        let _turn = match self.place.must_wait() && !self.container.is_current() {
            true => Some(ready!(self.place.poll_turn(cx, &self.container))),
            false => None,
        };
        self.run(cx, work)
    }

    /// The same, for what follows on from a poll that had its turn.
    pub(super) fn poll_at_once<T>(
        &mut self,
        cx: &mut Context<'_>,
        work: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<Result<T, Overspent>> {
        self.listen(cx)?;
        self.run(cx, work)
    }

    fn run<T>(
        &mut self,
        cx: &mut Context<'_>,
        work: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<Result<T, Overspent>> {
        let polled = self.container.run(|| work(cx));
        self.container.verdict()?;
        polled.map(Ok)
    }

    fn listen(&mut self, cx: &Context<'_>) -> Result<(), Overspent> {
        (self.listener.as_mut()).map_or(Ok(()), |listener| listener.listen(cx.waker()))
    }
}
