//! A request's body on its way to the server, and the server's time, which does not pass while the
//! client is awaited.

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use casemate_loan::{Cancelled, Inflow};
use hyper::body::{Body, Bytes, Frame};
use tokio::time::{Instant, sleep_until};

use crate::watch::{Excuse, Watch};

/// Shared by the exchange and the connection's task.
pub(crate) struct Progress {
    pub inflow: RefCell<Inflow>,
    /// How many more bytes `body_limit` allows. Absent once it has been passed.
    allowance: Cell<Option<u64>>,
    /// When the server last took something. Absent while the client is awaited.
    servers_turn_since: Cell<Option<Instant>>,
    watch: Rc<Watch>,
    excuse: Cell<Option<Excuse>>,
}

/// Absent if the request has no body.
#[derive(Default)]
pub(crate) struct Upload(pub Option<Rc<Progress>>);

impl Progress {
    pub(crate) fn new(inflow: Inflow, limit: u64, watch: Rc<Watch>) -> Rc<Self> {
        Rc::new(Self {
            inflow: RefCell::new(inflow),
            allowance: Cell::new(Some(limit)),
            servers_turn_since: Cell::new(Some(Instant::now())),
            watch,
            excuse: Cell::new(None),
        })
    }

    pub(crate) fn is_too_large(&self) -> bool {
        self.allowance.get().is_none()
    }

    /// Returns when the server has had its turn for so long.
    pub(crate) async fn overdue(&self, patience: Duration) {
        loop {
            let now = Instant::now();
            match self.servers_turn_since.get().unwrap_or(now) + patience {
                deadline if deadline <= now => return,
                deadline => sleep_until(deadline).await,
            }
        }
    }
}

impl Body for Upload {
    type Data = Bytes;
    /// hyper then closes the connection, so the server cannot take a part for the whole.
    type Error = Cancelled;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Cancelled>>> {
        let Some(progress) = &self.0 else {
            return Poll::Ready(None);
        };
        let next = progress.inflow.borrow_mut().poll_next(cx);
        let since = next.is_ready().then(Instant::now);
        progress.servers_turn_since.set(since);
        (progress.excuse).set(next.is_pending().then(|| progress.watch.excuse()));
        Poll::Ready(ready!(next)?.map(|bytes| {
            let left = progress.allowance.get();
            let left = left.and_then(|left| left.checked_sub(bytes.len() as u64));
            progress.allowance.set(left);
            left.map(|_| Frame::data(bytes.into())).ok_or(Cancelled)
        }))
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_none()
    }
}
