//! Lends clients' sockets to one process of a service, and takes them back.

use std::convert::Infallible;
use std::os::fd::OwnedFd;
use std::rc::Rc;

use casemate_wire::control::Peer;
use casemate_wire::handoff::{FromService, Loan, Outcome, ToService};
use casemate_wire::{ChannelError, Context, Reader, Violation, Writer};
use tokio::task::spawn_local;

use crate::borrower::{Borrower, Process};
use crate::client::Client;
use crate::reception::Reception;

/// The channel to one process.
pub(crate) struct Link {
    reception: Rc<Reception>,
    name: String,
    process: Process,
}

/// The connection number and unread bytes of each loan in the write that is under way, in order.
type Outgoing = Vec<(u64, Vec<u8>)>;

impl Link {
    /// The process is known from now on, so the very next order can retire it. `None` if the
    /// settings do not have its service.
    pub(crate) fn new(reception: &Rc<Reception>, peer: &Peer) -> Option<Self> {
        let process = Process {
            instance: peer.instance,
            service: reception.service(&peer.member.name)?,
            borrower: Rc::default(),
        };
        reception.processes.add(&process);
        Some(Self {
            reception: reception.clone(),
            name: peer.member.name.clone(),
            process,
        })
    }

    /// Serves the channel until it fails, or until the process is retired and has no loans.
    pub(crate) async fn run(self, end: OwnedFd) -> Result<(), ChannelError> {
        let (mut writer, mut reader) = casemate_wire::open(end);
        let mut outgoing = Outgoing::new();
        let (result, write_failed) = tokio::select! {
            biased;
            result = self.listen(&mut reader) => (result, false),
            Err(error) = self.speak(&mut writer, &mut outgoing) => (Err(error), true),
        };
        writer.hang_up();
        self.reception.processes.remove(&self.process);
        self.reception.retire(&self.process);
        let sent = outgoing.len() - writer.unsent_descriptors();
        self.recall(outgoing.split_off(sent));
        if write_failed {
            // What a process said before it died still counts.
            let _ = self.listen(&mut reader).await;
        }
        // Part of a response may have been written, so all that can be done is to close.
        let loans = self.borrower().loans.take();
        loans.into_values().for_each(Client::close);
        result
    }

    fn borrower(&self) -> &Borrower {
        &self.process.borrower
    }

    async fn speak(
        &self,
        writer: &mut Writer<ToService>,
        outgoing: &mut Outgoing,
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
            for client in borrower.promised.borrow_mut().drain(..) {
                self.push_loan(writer, outgoing, client);
            }
            let window_is_spent = borrower.window.get() == 0;
            writer.flush().await?;
            outgoing.clear();
            if window_is_spent {
                writer.delivered().await?;
                borrower
                    .window
                    .set(self.reception.processes.window(&self.process));
                self.process.service.lend_waiting();
            }
            borrower.has_news.notified().await;
        }
    }

    fn push_loan(
        &self,
        writer: &mut Writer<ToService>,
        outgoing: &mut Outgoing,
        mut client: Client,
    ) {
        let message = ToService::Lend(Loan {
            context: Context {
                request: client.request,
                client: Some(client.address),
                ..Context::default()
            },
            lease: u32::MAX,
            close: self.reception.is_stopping(),
            unread: std::mem::take(&mut client.unread),
        });
        let socket = client.socket.clone().into_descriptor();
        writer
            .push(&message, Some(socket))
            .expect("unread bytes are bounded");
        let connection = client.request.connection;
        if let ToService::Lend(loan) = message {
            outgoing.push((connection, loan.unread));
        }
        self.borrower()
            .loans
            .borrow_mut()
            .insert(connection, client);
    }

    /// Gives another process the loans whose sockets the kernel never took.
    fn recall(&self, unsent: Outgoing) {
        for (connection, unread) in unsent {
            let lent = self.borrower().loans.borrow_mut().remove(&connection);
            if let Some(client) = lent {
                self.reception.attend(Client { unread, ..client });
            }
        }
    }

    /// Returns when the process is retired and its last loan has ended.
    async fn listen(&self, reader: &mut Reader<FromService>) -> Result<(), ChannelError> {
        let borrower = self.borrower();
        while !borrower.is_retired() || borrower.load() > 0 {
            tokio::select! {
                biased;
                message = reader.receive() => {
                    let FromService::End { connection, served, outcome } = message?;
                    self.take_back(connection, served, outcome)?;
                }
                () = borrower.retirement() => {}
            }
        }
        Ok(())
    }

    fn take_back(&self, connection: u64, served: u32, outcome: Outcome) -> Result<(), Violation> {
        let lent = self.borrower().loans.borrow_mut().remove(&connection);
        let mut client = lent.ok_or(Violation::Rule("it ended a loan that it did not have"))?;
        match outcome {
            Outcome::Closed => client.close(),
            Outcome::Linger => drop(spawn_local(client.linger())),
            Outcome::Returned(unread) => {
                client.request.sequence = client.request.sequence.wrapping_add(served);
                client.unread = unread;
                self.reception.attend(client);
            }
        }
        Ok(())
    }
}
