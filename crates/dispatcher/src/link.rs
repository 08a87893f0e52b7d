//! The channel to one process of a service, which carries loans and relayed requests.

use std::convert::Infallible;
use std::os::fd::OwnedFd;
use std::rc::Rc;

use casemate_child::meter::{Overhead, metered};
use casemate_wire::control::Peer;
use casemate_wire::handoff::{FromService, ToService};
use casemate_wire::{ChannelError, Reader, Writer};

use crate::borrower::{Borrower, Process};
use crate::client::Client;
use crate::handoff::Outgoing;
use crate::reception::Reception;
use crate::relay::Openings;
use crate::single_use::SingleUse;

/// The channel to one process.
pub(crate) struct Link {
    pub reception: Rc<Reception>,
    name: String,
    pub process: Process,
}

impl Link {
    /// The process is known from now on, so the very next order can retire it. `None` if the
    /// settings do not have its service.
    pub(crate) fn new(reception: &Rc<Reception>, peer: &Peer) -> Option<Self> {
        Self::to(reception, peer, None)
    }

    /// The same, for a process that may be for one request.
    pub(crate) fn to(
        reception: &Rc<Reception>,
        peer: &Peer,
        single_use: Option<SingleUse>,
    ) -> Option<Self> {
        let process = Process {
            instance: peer.instance,
            service: reception.service(&peer.member.name)?,
            borrower: Rc::new(Borrower::new(single_use)),
        };
        reception.processes.add(&process);
        Some(Self {
            reception: reception.clone(),
            name: peer.member.name.clone(),
            process,
        })
    }

    /// Serves the channel until it fails, or until the process is retired and has no work.
    pub(crate) fn run(self, end: OwnedFd) -> impl Future<Output = Result<(), ChannelError>> {
        metered(Overhead::Channels, self.serve(end))
    }

    async fn serve(self, end: OwnedFd) -> Result<(), ChannelError> {
        let (mut writer, mut reader) = casemate_wire::open(end);
        let (mut outgoing, mut openings) = (Outgoing::new(), Openings::default());
        let (result, write_failed) = tokio::select! {
            biased;
            result = self.listen(&mut reader) => (result, false),
            () = self.used_up() => (Ok(()), false),
            Err(error) = self.speak(&mut writer, &mut outgoing, &mut openings) => (Err(error), true),
        };
        writer.hang_up();
        self.reception.processes.remove(&self.process);
        self.reception.retire(&self.process);
        let sent = outgoing.len() - writer.unsent_descriptors();
        self.recall(outgoing.split_off(sent));
        let streams = &self.borrower().streams;
        streams.recall_unsent(openings, writer.unsent());
        if write_failed {
            // What a process said before it died still counts.
            let _ = self.listen(&mut reader).await;
        }
        streams.close();
        // Part of a response may have been written, so all that can be done is to close.
        let loans = self.borrower().loans.take();
        loans.into_values().for_each(Client::close);
        result
    }

    pub(crate) fn borrower(&self) -> &Borrower {
        &self.process.borrower
    }

    async fn speak(
        &self,
        writer: &mut Writer<ToService>,
        outgoing: &mut Outgoing,
        openings: &mut Openings,
    ) -> Result<Infallible, ChannelError> {
        let borrower = self.borrower();
        loop {
            if !borrower.knows_routes.replace(true) {
                let routes = match borrower.is_retired() || self.reception.is_stopping() {
                    true => Vec::new(),
                    false => self.reception.routing().view_for(&self.name),
                };
                writer
                    .push(&ToService::Routes(routes), None)
                    .map_err(std::io::Error::other)?;
            }
            self.push_loans(writer, outgoing);
            if !borrower.streams.push(writer, openings) {
                borrower.has_news.notify_one();
            }
            let window_is_spent = borrower.window.get() == 0;
            writer.flush().await?;
            outgoing.clear();
            openings.clear();
            // Other tasks that are runnable go first, so what they have to say shares a write.
            tokio::select! {
                biased;
                delivered = writer.delivered(), if window_is_spent => {
                    delivered?;
                    borrower
                        .window
                        .set(self.reception.processes.window(&self.process));
                    self.process.service.lend_waiting();
                }
                // Relayed frames do not wait for the window.
                () = borrower.has_news.notified() => writer.stop_waiting(),
            }
        }
    }

    /// Returns when the process is retired and its last loan and stream have ended.
    async fn listen(&self, reader: &mut Reader<FromService>) -> Result<(), ChannelError> {
        let borrower = self.borrower();
        let has_work = || !borrower.loans.borrow().is_empty() || borrower.streams.any_is_open();
        while !borrower.is_retired() || has_work() {
            tokio::select! {
                biased;
                message = reader.receive() => match message? {
                    FromService::End { connection, served, outcome } => {
                        self.take_back(connection, served, outcome)?;
                    }
                    FromService::Demote(demotion) => self.demote(demotion),
                    FromService::Relay(stream, frame) => {
                        if let Some(flaw) = borrower.streams.receive(stream, frame)? {
                            tracing::warn!("dropped a response of service `{}`: {flaw}", self.name);
                        }
                    }
                },
                () = borrower.retirement() => borrower.streams.recall_unopened(),
            }
        }
        Ok(())
    }
}
