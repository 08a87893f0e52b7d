//! Lends clients' sockets to one process of a service, and takes them back.

use casemate_wire::handoff::{Loan, Outcome, ToService};
use casemate_wire::{Context, Violation, Writer};
use tokio::task::spawn_local;

use crate::client::Client;
use crate::link::Link;

/// The connection number and unread bytes of each loan in the write that is under way, in order.
pub(crate) type Outgoing = Vec<(u64, Vec<u8>)>;

impl Link {
    /// Queues all that there is to say about loans.
    pub(crate) fn push_loans(&self, writer: &mut Writer<ToService>, outgoing: &mut Outgoing) {
        for client in self.borrower().promised.borrow_mut().drain(..) {
            self.push_loan(writer, outgoing, client);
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
                client: Some(client.origin.address),
                ..Context::default()
            },
            lease: u32::MAX,
            close: self.reception.is_stopping(),
            min_rate: None,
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
    pub(crate) fn recall(&self, unsent: Outgoing) {
        for (connection, unread) in unsent {
            let lent = self.borrower().loans.borrow_mut().remove(&connection);
            if let Some(client) = lent {
                self.reception.attend(Client { unread, ..client });
            }
        }
    }

    pub(crate) fn take_back(
        &self,
        connection: u64,
        served: u32,
        outcome: Outcome,
    ) -> Result<(), Violation> {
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
