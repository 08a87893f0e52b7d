//! What the service says. Only what keeps the rules and is admitted leaves this machine.

use std::time::Instant;

use casemate_wire::Violation;
use casemate_wire::database::{
    Call, CallId, Failure, MAX_CALLS, MAX_TRANSACTIONS, ToProxy, TransactionId,
};

use super::{ConnectionId, Ports, Relay, Transaction, Unanswered};

const NOT_OPEN: Violation = Violation::Rule("it named a transaction that is not open");

impl<P: Ports> Relay<P> {
    /// After a violation the relay is of no more use.
    pub(crate) fn hear_service(&mut self, message: ToProxy, now: Instant) -> Result<(), Violation> {
        match message {
            ToProxy::Bind(handle, signature) => self.handles.bind(handle, signature)?,
            ToProxy::Call(call) => self.call(call, now)?,
            ToProxy::Cancel(id) => self.cancel(id),
            ToProxy::Begin(transaction) => self.begin(transaction)?,
            ToProxy::Commit(id, transaction) => self.commit(id, transaction, now)?,
            ToProxy::Rollback(transaction) => {
                let open = self.transactions.remove(&transaction).ok_or(NOT_OPEN)?;
                if let Transaction::On(connection) = open {
                    self.roll_back(connection, transaction);
                }
            }
        }
        Ok(())
    }

    fn call(&mut self, call: Call, now: Instant) -> Result<(), Violation> {
        let (id, transaction) = (call.id, call.transaction);
        self.check_is_free(id)?;
        let Some(signature) = self.handles.get(call.handle) else {
            return Err(Violation::Rule("it called a handle that it had not bound"));
        };
        let open = transaction.map(|id| self.transactions.get(&id).ok_or(NOT_OPEN));
        let route = match open.transpose()? {
            Some(Transaction::Doomed(failure)) => Err(failure.clone()),
            Some(&Transaction::On(on)) => (self.admit)(&signature.name).map(|()| on),
            None => (self.admit)(&signature.name).and_then(|()| self.for_new_work()),
        };
        if let Err(failure) = route.and_then(|connection| self.send_call(connection, call, now)) {
            self.fail(id, failure);
            // The remote proxy never saw this call, and would commit without it.
            if let Some(transaction) = transaction
                && let Transaction::On(connection) = self.transactions[&transaction]
            {
                let doomed = Transaction::Doomed(Failure::Aborted);
                self.transactions.insert(transaction, doomed);
                self.roll_back(connection, transaction);
            }
        }
        Ok(())
    }

    fn send_call(&mut self, to: ConnectionId, mut call: Call, now: Instant) -> Result<(), Failure> {
        if self.unanswered.len() >= MAX_CALLS {
            return Err(Failure::Overloaded);
        }
        let is_new = self.connection(to).bound.insert(call.handle);
        let signature = self.handles.get(call.handle).expect("it was checked");
        let commits = signature.writes && call.transaction.is_none();
        if is_new {
            self.tell(to, &ToProxy::Bind(call.handle, signature.clone()));
        }
        // The remote's limit may be longer, and a slow call must not pass for a dead connection.
        let limit = u32::try_from(self.call_timeout.as_millis()).unwrap_or(u32::MAX);
        call.context.deadline_ms = Some(call.context.deadline_ms.unwrap_or(limit).min(limit));
        let id = call.id;
        let sent = self.ports.send(to, &ToProxy::Call(call));
        sent.map_err(|_| Failure::TooLarge)?;
        self.connection(to).load += 1;
        let unanswered = Unanswered {
            connection: to,
            since: now,
            commits,
            is_cancellable: true,
        };
        self.unanswered.insert(id, unanswered);
        Ok(())
    }

    fn cancel(&mut self, id: CallId) {
        if let Some(call) = self.unanswered.get_mut(&id)
            && std::mem::take(&mut call.is_cancellable)
        {
            let connection = call.connection;
            self.tell(connection, &ToProxy::Cancel(id));
        }
    }

    fn begin(&mut self, transaction: TransactionId) -> Result<(), Violation> {
        if self.transactions.contains_key(&transaction) {
            return Err(Violation::Rule("it gave two open transactions one id"));
        }
        if self.transactions.len() >= MAX_TRANSACTIONS {
            return Err(Violation::Rule("it opened too many transactions"));
        }
        let open = match self.for_new_work() {
            Ok(connection) => {
                self.tell(connection, &ToProxy::Begin(transaction));
                self.connection(connection).load += 1;
                Transaction::On(connection)
            }
            Err(failure) => Transaction::Doomed(failure),
        };
        self.transactions.insert(transaction, open);
        Ok(())
    }

    fn commit(
        &mut self,
        id: CallId,
        transaction: TransactionId,
        now: Instant,
    ) -> Result<(), Violation> {
        self.check_is_free(id)?;
        match self.transactions.remove(&transaction).ok_or(NOT_OPEN)? {
            Transaction::Doomed(failure) => self.fail(id, failure),
            Transaction::On(connection) if self.unanswered.len() >= MAX_CALLS => {
                self.fail(id, Failure::Overloaded);
                self.roll_back(connection, transaction);
            }
            // The commit takes its transaction's place in the connection's load.
            Transaction::On(connection) => {
                self.tell(connection, &ToProxy::Commit(id, transaction));
                let unanswered = Unanswered {
                    connection,
                    since: now,
                    commits: true,
                    is_cancellable: false,
                };
                self.unanswered.insert(id, unanswered);
            }
        }
        Ok(())
    }

    fn roll_back(&mut self, connection: ConnectionId, transaction: TransactionId) {
        self.tell(connection, &ToProxy::Rollback(transaction));
        self.connection(connection).load -= 1;
        self.close_if_retired(connection);
    }

    fn check_is_free(&self, id: CallId) -> Result<(), Violation> {
        match self.unanswered.contains_key(&id) {
            true => Err(Violation::Rule("it gave two unanswered calls one id")),
            false => Ok(()),
        }
    }
}
