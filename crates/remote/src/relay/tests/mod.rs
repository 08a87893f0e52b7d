//! The relay's rules and limits, one at a time. `simulation` mixes everything at random.

mod simulation;

use std::collections::VecDeque;

use casemate_wire::database::*;
use casemate_wire::{Encoded, Message, Violation};

use super::connections::{MARGIN, MAX_CONNECTIONS};
use super::*;
use crate::tests::{CALL_TIMEOUT, READ, SECRET, WRITE, admit, binds, call, signature};

const FIRST: ConnectionId = ConnectionId(1);

#[derive(Default)]
struct Record {
    /// What each open connection has been sent.
    sent: BTreeMap<ConnectionId, VecDeque<ToProxy>>,
    waits: Vec<Duration>,
    replies: Vec<Reply>,
    cannot_dial: bool,
}

impl Ports for Record {
    fn dial(&mut self, id: ConnectionId, after: Duration) -> bool {
        self.waits.push(after);
        !self.cannot_dial && self.sent.insert(id, VecDeque::new()).is_none()
    }

    fn send(&mut self, id: ConnectionId, message: &ToProxy) -> Result<(), TooLarge> {
        if let ToProxy::Call(call) = message
            && !call.arguments.is_empty()
        {
            let (length, limit) = (ToProxy::LIMIT + 1, ToProxy::LIMIT);
            return Err(TooLarge { length, limit });
        }
        let copy = Encoded::new(message).decode().unwrap();
        self.sent.get_mut(&id).unwrap().push_back(copy);
        Ok(())
    }

    fn close(&mut self, id: ConnectionId) {
        self.sent.remove(&id).unwrap();
    }

    fn reply(&mut self, reply: Reply) {
        self.replies.push(reply);
    }
}

impl Relay<Record> {
    fn bound() -> Self {
        let mut relay = Self::new(Record::default(), Box::new(admit), CALL_TIMEOUT);
        relay.say(binds()).unwrap();
        relay
    }

    fn say(&mut self, messages: impl IntoIterator<Item = ToProxy>) -> Result<(), Violation> {
        let now = Instant::now();
        (messages.into_iter()).try_for_each(|message| self.hear_service(message, now))
    }

    fn failures(&mut self) -> Vec<Failure> {
        let replies = self.ports.replies.drain(..);
        replies.map(|reply| reply.outcome.unwrap_err()).collect()
    }
}

fn begin(id: u64) -> ToProxy {
    ToProxy::Begin(TransactionId(id))
}

fn commit(id: u64, transaction: u64) -> ToProxy {
    ToProxy::Commit(CallId(id), TransactionId(transaction))
}

#[test]
fn a_service_that_breaks_a_rule_is_caught() {
    let bind = |handle, name| ToProxy::Bind(Handle(handle), signature(name));
    let large = |handle| {
        let (name, shape) = ("p".into(), Shape::Choice(vec!["c".repeat(MAX_NAME); 256]));
        let mut signature = signature("large");
        signature.parameters = vec![Parameter { name, shape }; 64];
        ToProxy::Bind(Handle(handle), signature)
    };
    for mut messages in [
        vec![bind(READ.0, "again")],
        vec![bind(MAX_HANDLES as u32, "beyond")],
        vec![bind(9, "bad\nname")],
        (10..22).map(large).collect(),
        vec![call(1, Handle(9), None)],
        vec![call(1, READ, None), call(1, READ, None)],
        vec![call(1, READ, None), begin(1), commit(1, 1)],
        vec![call(1, READ, Some(1))],
        vec![commit(1, 1)],
        vec![ToProxy::Rollback(TransactionId(1))],
        vec![begin(1), begin(1)],
        vec![begin(1), commit(1, 1), call(2, READ, Some(1))],
        (0..=MAX_TRANSACTIONS as u64).map(begin).collect(),
    ] {
        let (mut relay, last) = (Relay::bound(), messages.pop());
        relay.say(messages).unwrap();
        assert!(relay.say(last).is_err());
    }
}

#[test]
fn calls_and_commits_past_the_limit_are_refused() {
    let mut relay = Relay::bound();
    let calls = (0..=MAX_CALLS as u64).map(|id| call(id, READ, None));
    relay.say(calls).unwrap();
    relay.say([begin(1), commit(u64::MAX, 1)]).unwrap();
    assert_eq!(relay.failures(), vec![Failure::Overloaded; 2]);
    let last = relay.ports.sent[&FIRST].back();
    assert_eq!(last, Some(&ToProxy::Rollback(TransactionId(1))));
}

#[test]
fn a_refused_call_dooms_its_transaction_and_never_leaves() {
    let mut relay = Relay::bound();
    let (refused, later) = (call(1, SECRET, Some(7)), call(2, WRITE, Some(7)));
    relay.say([begin(7), refused, later, commit(3, 7)]).unwrap();
    let expected = [Failure::Denied, Failure::Aborted, Failure::Aborted];
    assert_eq!(relay.failures(), expected);
    let rollback = ToProxy::Rollback(TransactionId(7));
    assert_eq!(relay.ports.sent[&FIRST], [begin(7), rollback]);
}

#[test]
fn an_overdue_call_ends_its_connection() {
    let mut relay = Relay::bound();
    let now = Instant::now();
    relay.logged_in(FIRST, now);
    relay.hear_service(call(1, WRITE, None), now).unwrap();
    let Some(ToProxy::Call(sent)) = relay.ports.sent[&FIRST].back() else {
        panic!("the call was not sent");
    };
    let limit = CALL_TIMEOUT.as_millis() as u32;
    assert_eq!(sent.context.deadline_ms, Some(limit));
    assert!(!relay.tick(now + CALL_TIMEOUT + MARGIN));
    assert!(relay.tick(now + CALL_TIMEOUT + 2 * MARGIN));
    relay.say([call(2, WRITE, None)]).unwrap();
    let expected = [Failure::OutcomeUnknown, Failure::Unavailable];
    assert_eq!(relay.failures(), expected);
}

#[test]
fn the_wait_between_attempts_grows_to_a_second_and_is_forgotten() {
    let (mut relay, now) = (Relay::bound(), Instant::now());
    for id in 1..=100 {
        relay.lose(ConnectionId(id), Loss::Failed, now);
    }
    let (waits, second) = (&relay.ports.waits, Duration::from_secs(1));
    assert!(waits.is_sorted() && waits[0].is_zero() && waits[100] == second);
    relay.logged_in(ConnectionId(101), now);
    relay.lose(ConnectionId(101), Loss::Closed, now + second);
    assert!(relay.ports.waits[101].is_zero());
    // After a clean close a call waits for the next attempt.
    relay.say([call(1, READ, None)]).unwrap();
    assert_eq!(relay.failures(), []);
}

#[test]
fn retiring_connections_are_bounded() {
    let (mut relay, now) = (Relay::bound(), Instant::now());
    for id in (1..30).map(ConnectionId) {
        relay.logged_in(id, now);
        relay.say([begin(id.0)]).unwrap();
        relay.hear_remote(id, FromProxy::Retiring, now).unwrap();
    }
    assert_eq!(relay.ports.sent.len(), MAX_CONNECTIONS);
}

#[test]
fn a_reply_to_no_call_is_not_passed_on() {
    let (mut relay, now) = (Relay::bound(), Instant::now());
    relay.logged_in(FIRST, now);
    let reply = crate::tests::reply(1, Ok(Output::Count(0)));
    assert!(relay.hear_remote(FIRST, reply, now).is_err());
    assert_eq!(relay.failures(), []);
}
