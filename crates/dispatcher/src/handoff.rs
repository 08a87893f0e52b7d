//! Lends clients' sockets to one process of a service, and takes them back.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::rc::Rc;

use casemate_child::Reporter;
use casemate_wire::control::Peer;
use casemate_wire::handoff::{FromService, Loan, Outcome, ToService};
use casemate_wire::{ChannelError, Context, Reader, Violation, Writer};
use tokio::sync::Notify;
use tokio::task::spawn_local;

use crate::client::Client;
use crate::reception::Reception;
use crate::service::Service;

/// The most sockets that one process has been sent and has not yet read from its channel.
const MAX_WINDOW: usize = 256;

/// One process of a service.
#[derive(Default)]
pub(crate) struct Borrower {
    /// Chosen for this process, and not yet sent to it.
    promised: RefCell<Vec<Client>>,
    /// Sent, by connection number.
    loans: RefCell<HashMap<u64, Client>>,
    /// How many more may be promised before the channel has to be seen empty.
    window: Cell<usize>,
    knows_routes: Cell<bool>,
    leaving: Cell<bool>,
    has_news: Notify,
}

impl Borrower {
    pub(crate) fn load(&self) -> usize {
        self.promised.borrow().len() + self.loans.borrow().len()
    }

    pub(crate) fn has_room(&self) -> bool {
        self.window.get() > 0 && !self.leaving.get()
    }

    pub(crate) fn lend(&self, client: Client) {
        self.window.set(self.window.get() - 1);
        self.promised.borrow_mut().push(client);
        self.has_news.notify_one();
    }

    pub(crate) fn announce_routes(&self) {
        self.knows_routes.set(false);
        self.has_news.notify_one();
    }
}

/// Serves a new channel to a process of a service, for as long as it lasts.
pub(crate) fn start(reception: &Rc<Reception>, peer: Peer, end: OwnedFd, reporter: Reporter) {
    let Some(service) = reception.routing().services.get(&peer.member.name).cloned() else {
        return;
    };
    let link = Link {
        reception: reception.clone(),
        service,
        borrower: Rc::default(),
        peer,
    };
    spawn_local(link.run(end, reporter));
}

struct Link {
    reception: Rc<Reception>,
    service: Rc<Service>,
    borrower: Rc<Borrower>,
    peer: Peer,
}

impl Link {
    async fn run(self, end: OwnedFd, reporter: Reporter) {
        let (writer, mut reader) = casemate_wire::open(end);
        self.borrower.window.set(self.window());
        self.service.add(self.borrower.clone());
        let result = tokio::select! {
            // What a process said before it died still counts.
            biased;
            result = self.listen(&mut reader) => result,
            result = self.speak(writer) => result,
        };
        reader.hang_up();
        self.service.remove(&self.borrower);
        if let Err(error) = result {
            reporter.channel_ended(&self.peer, &error);
        }
        // Part of a response may have been written, so all that can be done is to close.
        self.borrower
            .loans
            .take()
            .into_values()
            .for_each(Client::close);
        self.borrower
            .promised
            .take()
            .into_iter()
            .for_each(|client| self.reception.attend(client));
    }

    /// Sockets that wait in a channel count against the sender's limit on descriptors. The windows
    /// add up to well under it, so that no stalled service stops handoff to the others.
    fn window(&self) -> usize {
        let services = self.reception.routing().services.len().max(1);
        (self.reception.descriptors() / 4 / services).clamp(1, MAX_WINDOW)
    }

    async fn speak(&self, mut writer: Writer<ToService>) -> Result<(), ChannelError> {
        loop {
            if !self.borrower.knows_routes.replace(true) {
                let routes = match self.borrower.leaving.get() || self.reception.is_stopping() {
                    true => Vec::new(),
                    false => self.reception.routing().view_for(&self.peer.member.name),
                };
                writer
                    .push(&ToService::Routes(routes), None)
                    .map_err(std::io::Error::other)?;
            }
            for client in self.borrower.promised.borrow_mut().drain(..) {
                self.push_loan(&mut writer, client);
            }
            let window_is_spent = self.borrower.window.get() == 0;
            writer.flush().await?;
            if window_is_spent {
                writer.delivered().await?;
                self.borrower.window.set(self.window());
                self.service.lend_waiting();
            }
            self.borrower.has_news.notified().await;
        }
    }

    fn push_loan(&self, writer: &mut Writer<ToService>, mut client: Client) {
        let loan = Loan {
            context: Context {
                request: client.request,
                client: Some(client.address),
                ..Context::default()
            },
            lease: u32::MAX,
            close: self.reception.is_stopping(),
            unread: std::mem::take(&mut client.unread),
        };
        let socket = client.socket.clone().into_descriptor();
        writer
            .push(&ToService::Lend(loan), Some(socket))
            .expect("unread bytes are bounded");
        self.borrower
            .loans
            .borrow_mut()
            .insert(client.request.connection, client);
    }

    /// Returns when the process is leaving and its last loan has ended.
    async fn listen(&self, reader: &mut Reader<FromService>) -> Result<(), ChannelError> {
        while !self.borrower.leaving.get() || self.borrower.load() > 0 {
            match reader.receive().await? {
                FromService::End {
                    connection,
                    served,
                    outcome,
                } => self.take_back(connection, served, outcome)?,
                FromService::Leaving if self.borrower.leaving.replace(true) => {
                    return Err(Violation::Rule("it said twice that it was leaving").into());
                }
                FromService::Leaving => self.borrower.announce_routes(),
            }
        }
        Ok(())
    }

    fn take_back(&self, connection: u64, served: u32, outcome: Outcome) -> Result<(), Violation> {
        let lent = self.borrower.loans.borrow_mut().remove(&connection);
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
