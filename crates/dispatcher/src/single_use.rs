//! A process that may be sent one request, ever. The request may take the process over, so nothing
//! here depends on what it says or does.
//!
//! The launcher gives such a process to one dispatcher alone, and stops it when that reports that it
//! has done with it.

use std::cell::Cell;
use std::os::fd::OwnedFd;
use std::rc::Rc;

use casemate_child::Reporter;
use casemate_wire::control::{Peer, Release};
use tokio::sync::Notify;
use tokio::task::spawn_local;

use crate::link::Link;
use crate::reception::Reception;

#[derive(Default)]
pub(crate) struct SingleUse {
    is_taken: Cell<bool>,
    on_end: Notify,
}

impl SingleUse {
    /// A request has been given its place. That is never undone, even if it is not sent.
    pub(crate) fn take(&self) {
        self.is_taken.set(true);
    }

    pub(crate) fn is_taken(&self) -> bool {
        self.is_taken.get()
    }

    /// The request has been answered, or is no longer wanted. A process that would not end a
    /// cancelled stream could otherwise keep its place in the pool for good.
    pub(crate) fn end(&self) {
        self.on_end.notify_one();
    }
}

impl Link {
    /// Waits until the process has had its use. An ordinary one never has. Cancel-safe.
    pub(crate) async fn used_up(&self) {
        match &self.borrower().single_use {
            Some(single_use) => single_use.on_end.notified().await,
            None => std::future::pending().await,
        }
    }
}

/// The process is known once this returns, as with [`Link::new`].
pub(crate) fn serve(reception: &Rc<Reception>, peer: Peer, end: OwnedFd, reporter: Reporter) {
    let Some(link) = Link::to(reception, &peer, Some(SingleUse::default())) else {
        return reporter.released(peer.instance, Release::Done);
    };
    let borrower = link.process.borrower.clone();
    spawn_local(async move {
        let result = link.run(end).await;
        if let Err(error) = &result {
            reporter.channel_ended(&peer, error);
        }
        let release = match result {
            Err(_) if !borrower.is_used() => Release::LostUnused,
            _ => Release::Done,
        };
        reporter.released(peer.instance, release);
    });
}
