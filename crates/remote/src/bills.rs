//! Charges one channel's calls on the web host, from what the remote proxy says that they cost.
//! Its CPU time is another machine's, and is left out.

use std::collections::HashMap;

use casemate_child::meter::{self, Account, Claims, Figures};
use casemate_wire::database::{CallId, Cost, ToProxy, TransactionId};

/// The relay answers each call, and ends a channel that has too many transactions. That bounds both.
pub(crate) struct Bills {
    claims: Claims,
    unanswered: HashMap<CallId, Account>,
    /// Of the last call of each, which pays for its commit.
    transactions: HashMap<TransactionId, Account>,
}

impl Bills {
    pub(crate) fn new(service: &str) -> Self {
        Self {
            claims: Claims::of_service(service),
            unanswered: HashMap::new(),
            transactions: HashMap::new(),
        }
    }

    /// Before the relay hears it.
    pub(crate) fn note(&mut self, message: &ToProxy) {
        match message {
            ToProxy::Call(call) => {
                let account = self.claims.account(&call.context);
                let figures = Figures {
                    database_calls: 1,
                    ..Figures::default()
                };
                meter::add(account, figures);
                self.unanswered.insert(call.id, account);
                (self.transactions).extend(call.transaction.map(|id| (id, account)));
            }
            ToProxy::Commit(id, transaction) => {
                let account = self.transactions.remove(transaction);
                self.unanswered.extend(account.map(|it| (*id, it)));
            }
            ToProxy::Rollback(transaction) => _ = self.transactions.remove(transaction),
            ToProxy::Bind(..) | ToProxy::Cancel(_) | ToProxy::Begin(_) => {}
        }
    }

    pub(crate) fn settle(&mut self, id: CallId, cost: Cost) {
        if let Some(account) = self.unanswered.remove(&id) {
            let figures = Figures {
                queue_ns: cost.queue_micros.saturating_mul(1000),
                database_ns: cost.micros.saturating_mul(1000),
                ..Figures::default()
            };
            meter::add(account, figures);
        }
    }
}
