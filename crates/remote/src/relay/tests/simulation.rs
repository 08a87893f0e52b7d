//! A random service and a model of the remote proxy, on connections that retire and fail.

use fastrand::Rng;

use super::*;
use crate::tests::reply;

/// The remote proxy's side of one connection.
#[derive(Default)]
struct Session {
    bound: HashSet<Handle>,
    /// The calls that each open transaction has run.
    transactions: HashMap<u64, Vec<u64>>,
    said: VecDeque<FromProxy>,
}

struct Simulation {
    random: Rng,
    now: Instant,
    relay: Relay<Record>,
    /// For the connections that have logged in.
    sessions: BTreeMap<ConnectionId, Session>,
    /// Calls, commits and transactions are numbered together.
    next: u64,
    asked: Vec<u64>,
    open: Vec<u64>,
    /// The calls that the service made in each transaction.
    members: HashMap<u64, Vec<u64>>,
    received: HashSet<u64>,
    /// The calls and commits that changed the database.
    durable: HashSet<u64>,
}

impl Simulation {
    fn service_speaks(&mut self) {
        self.next += 1;
        let id = self.next;
        let transaction = self.random.choice(self.open.iter().copied());
        let message = match (self.random.u8(..12), transaction) {
            (0, _) => ToProxy::Cancel(CallId(self.random.u64(id.saturating_sub(5)..id))),
            (1 | 2, _) => {
                self.open.push(id);
                begin(id)
            }
            (3..=5, Some(transaction)) => {
                self.open.retain(|open| *open != transaction);
                match self.random.u8(..4) {
                    0 => ToProxy::Rollback(TransactionId(transaction)),
                    _ => commit(id, transaction),
                }
            }
            _ => {
                let transaction = transaction.filter(|_| self.random.bool());
                if let Some(transaction) = transaction {
                    self.members.entry(transaction).or_default().push(id);
                }
                let handle = self.random.choice([READ, READ, WRITE, WRITE, SECRET]);
                let mut message = call(id, handle.unwrap(), transaction);
                if let (ToProxy::Call(too_large), 0) = (&mut message, self.random.u8(..20)) {
                    too_large.arguments.push(Value::Null);
                }
                message
            }
        };
        if matches!(message, ToProxy::Call(_) | ToProxy::Commit(..)) {
            self.asked.push(id);
        }
        self.relay.hear_service(message, self.now).unwrap();
    }

    /// Moves one message each way if it can, and tells whether anything happened.
    fn progress(&mut self, id: ConnectionId, to_remote: bool) -> bool {
        let Some(session) = self.sessions.get_mut(&id) else {
            self.sessions.insert(id, Session::default());
            self.relay.logged_in(id, self.now);
            return true;
        };
        if !to_remote {
            let said = session.said.pop_front();
            let heard = said.map(|said| self.relay.hear_remote(id, said, self.now).unwrap());
            return heard.is_some();
        }
        let Some(message) = self.relay.ports.sent.get_mut(&id).unwrap().pop_front() else {
            return false;
        };
        let mut answer = |id: CallId, is_durable| {
            assert!(self.received.insert(id.0), "it was sent twice");
            self.durable.extend(Some(id.0).filter(|_| is_durable));
            let place = self.random.usize(..=session.said.len());
            (session.said).insert(place, reply(id.0, Ok(Output::Count(0))));
        };
        let transactions = &mut session.transactions;
        match message {
            ToProxy::Bind(handle, _) => assert!(handle != SECRET && session.bound.insert(handle)),
            ToProxy::Cancel(_) => {}
            ToProxy::Begin(id) => assert!(transactions.insert(id.0, Vec::new()).is_none()),
            ToProxy::Rollback(id) => assert!(transactions.remove(&id.0).is_some()),
            ToProxy::Call(call) => {
                assert!(session.bound.contains(&call.handle));
                if let Some(id) = call.transaction {
                    transactions.get_mut(&id.0).unwrap().push(call.id.0);
                }
                answer(call.id, call.handle == WRITE && call.transaction.is_none());
            }
            ToProxy::Commit(id, transaction) => {
                let made = self.members.remove(&transaction.0).unwrap_or_default();
                let ran = transactions.remove(&transaction.0);
                assert_eq!(ran, Some(made), "it committed without one of its calls");
                answer(id, true);
            }
        }
        true
    }

    fn step(&mut self, has_faults: bool) {
        let id = self.random.choice(self.relay.ports.sent.keys().copied());
        match (self.random.u8(..100), id) {
            (0..2, Some(id)) if has_faults => {
                let loss = self.random.choice([Loss::Closed, Loss::Failed]).unwrap();
                self.relay.ports.cannot_dial = self.random.u8(..8) == 0;
                self.relay.lose(id, loss, self.now);
                self.relay.ports.cannot_dial = false;
            }
            (2..5, _) if has_faults => {
                self.now += CALL_TIMEOUT.mul_f32(self.random.f32());
                self.relay.tick(self.now);
            }
            (5..7, Some(id)) if has_faults || self.sessions.len() < MAX_CONNECTIONS => {
                if let Some(session) = self.sessions.get_mut(&id) {
                    session.said.push_back(FromProxy::Retiring);
                }
            }
            (roll @ 7..75, Some(id)) => _ = self.progress(id, roll % 2 == 0),
            _ => self.service_speaks(),
        }
    }

    fn settle(&mut self) {
        let open = self.open.drain(..).map(TransactionId);
        self.relay.say(open.map(ToProxy::Rollback)).unwrap();
        self.relay.tick(self.now);
        loop {
            let ids: Vec<_> = self.relay.ports.sent.keys().copied().collect();
            if !(ids.into_iter()).any(|id| self.progress(id, true) || self.progress(id, false)) {
                return;
            }
        }
    }
}

fn simulate(seed: u64, has_faults: bool) -> Vec<Failure> {
    let mut world = Simulation {
        random: Rng::with_seed(seed),
        now: Instant::now(),
        relay: Relay::bound(),
        sessions: BTreeMap::new(),
        next: 0,
        asked: Vec::new(),
        open: Vec::new(),
        members: HashMap::new(),
        received: HashSet::new(),
        durable: HashSet::new(),
    };
    (0..600).for_each(|_| world.step(has_faults));
    world.settle();

    let Record { sent, replies, .. } = world.relay.ports;
    assert_eq!(sent.len(), 1, "seed {seed}: a retired connection is open");
    let mut answered: Vec<_> = replies.iter().map(|reply| reply.id.0).collect();
    answered.sort();
    assert_eq!(answered, world.asked, "seed {seed}: not one reply each");
    for Reply { id, outcome, .. } in &replies {
        match outcome {
            Ok(_) => assert!(world.received.contains(&id.0), "seed {seed}"),
            Err(Failure::OutcomeUnknown) => {}
            Err(_) => assert!(!world.durable.contains(&id.0), "seed {seed}: it did commit"),
        }
    }
    let outcomes = replies.into_iter().map(|reply| reply.outcome);
    outcomes.filter_map(Result::err).collect()
}

#[test]
fn every_call_gets_one_true_reply_and_no_broken_transaction_commits() {
    let failures: Vec<_> = (0..300).flat_map(|seed| simulate(seed, true)).collect();
    assert!(failures.contains(&Failure::OutcomeUnknown));
    assert!(failures.contains(&Failure::Unavailable));
}

#[test]
fn retirement_alone_fails_no_call() {
    let own_fault = [Failure::Denied, Failure::TooLarge, Failure::Aborted];
    for seed in 0..100 {
        let failures = simulate(seed, false);
        assert!(failures.iter().all(|it| own_fault.contains(it)), "{seed}");
    }
}
