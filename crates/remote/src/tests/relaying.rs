//! Calls through both ends, while the remote proxy comes and goes.

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;
use crate::bridge;

async fn connected() -> (Machine, Proxy, Service, Session) {
    let machine = Machine::new();
    let mut proxy = machine.start(machine.acceptor());
    let (mut service, _) = machine.service().await;
    // Before the login, for which it waits.
    service.say([call(0, READ, None)]).await;
    let mut session = proxy.session().await;
    session.answer(0).await;
    assert_eq!(service.hear().await, done(0));
    (machine, proxy, service, session)
}

fn large(id: u64) -> FromProxy {
    reply(id, Ok(Output::Rows(vec![Value::Bytes(vec![7; 1 << 20])])))
}

#[test]
fn a_call_needs_both_machines_grants() {
    run(async {
        let (_machine, _proxy, mut service, mut session) = connected().await;
        (service.say([call(1, SECRET, None), call(2, READ, None)])).await;
        assert_eq!(service.hear().await, reply(1, Err(Failure::Denied)));
        assert_eq!(session.next_id().await, 2);
        session.say([reply(2, Err(Failure::Denied))]).await;
        assert_eq!(service.hear().await, reply(2, Err(Failure::DeniedRemotely)));
    });
}

#[test]
fn the_channel_outlives_an_outage_and_its_transactions_do_not() {
    run(async {
        let (machine, proxy, mut service, mut session) = connected().await;
        let begin = |id| ToProxy::Begin(TransactionId(id));
        let commit = |id, transaction| ToProxy::Commit(CallId(id), TransactionId(transaction));
        (service.say([call(1, READ, None), call(2, WRITE, None)])).await;
        (service.say([begin(1), call(3, WRITE, Some(1)), begin(2), commit(4, 2)])).await;
        while session.next_id().await != 4 {}
        proxy.stop_accepting().await;
        drop(session);
        let (unavailable, unknown) = (Err(Failure::Unavailable), Err(Failure::OutcomeUnknown));
        for (id, outcome) in (1..).zip([&unavailable, &unknown, &unavailable, &unknown]) {
            assert_eq!(service.hear().await, reply(id, outcome.clone()));
        }
        // This one waits for an attempt that fails, so it is known not to have left.
        service.say([call(5, WRITE, None)]).await;
        assert_eq!(service.hear().await, reply(5, unavailable.clone()));

        let mut proxy = machine.start(machine.acceptor());
        let mut session = proxy.session().await;
        let first = loop {
            service.say([call(6, READ, None)]).await;
            tokio::select! {
                first = session.hear() => break first,
                heard = service.hear() => assert_eq!(heard, reply(6, unavailable.clone())),
            }
        };
        assert_eq!(first, ToProxy::Bind(READ, signature("read")));
        session.answer(6).await;
        assert_eq!(service.hear().await, done(6));
        service.say([commit(7, 1)]).await;
        assert_eq!(service.hear().await, reply(7, unavailable));
    });
}

#[test]
fn a_retiring_proxy_finishes_its_transactions_and_its_successor_gets_the_rest() {
    run(async {
        let (machine, proxy, mut service, mut old) = connected().await;
        let transaction = TransactionId(1);
        (service.say([ToProxy::Begin(transaction), call(1, WRITE, Some(1))])).await;
        assert_eq!(old.next_id().await, 1);
        proxy.stop_accepting().await;
        old.say([FromProxy::Retiring, done(1)]).await;
        assert_eq!(service.hear().await, done(1));

        let commit = ToProxy::Commit(CallId(3), transaction);
        service.say([call(2, WRITE, None), commit]).await;
        old.answer(3).await;
        assert_eq!(service.hear().await, done(3));
        old.until_closed().await;
        let mut successor = machine.start(machine.acceptor());
        let mut new = successor.session().await;
        new.answer(2).await;
        assert_eq!(service.hear().await, done(2));
    });
}

#[test]
fn replies_that_were_written_arrive_after_the_session_closes() {
    run(async {
        let (_machine, _proxy, mut service, mut session) = connected().await;
        service.say((1..=8).map(|id| call(id, READ, None))).await;
        while session.next_id().await != 8 {}
        spawn_local(async move { session.say((1..=8).map(large)).await });
        for id in 1..=8 {
            // More keeps coming, and must not reset the connection.
            service.say([call(100 + id, READ, None)]).await;
            assert!(service.hear().await == large(id));
        }
    });
}

#[test]
fn a_bridge_goes_on_reading_until_the_peer_has_closed_too() {
    run(async {
        let ((mut peer, remote), (local, end)) = (tokio::io::duplex(1), bridge::pair().unwrap());
        let bridge = spawn_local(bridge::run(remote, local));
        rustix::io::write(end, b"last words").unwrap();
        let mut heard = String::new();
        peer.read_to_string(&mut heard).await.unwrap();
        assert_eq!(heard, "last words");
        peer.write_all(b"a late call").await.unwrap();
        drop(peer);
        bridge.await.unwrap().unwrap();
    });
}

/// Far more than all the buffers on the way can hold.
const FLOOD: u64 = 128;

/// Sends until one message has waited while every other task had many turns.
async fn fill<Out: Message>(writer: &mut Writer<Out>, message: impl Fn(u64) -> Out) -> u64 {
    for id in 1..=FLOOD {
        writer.push(&message(id), None).unwrap();
        tokio::select! {
            biased;
            flushed = writer.flush() => flushed.unwrap(),
            () = async { for _ in 0..2000 { tokio::task::yield_now().await } } => return id,
        }
    }
    panic!("nothing pushed back");
}

#[test]
fn a_service_that_does_not_read_holds_the_remote_back() {
    run(async {
        let (_machine, _proxy, mut service, mut session) = connected().await;
        (service.say((1..=FLOOD).map(|id| call(id, READ, None)))).await;
        while session.next_id().await != FLOOD {}
        fill(&mut session.writer, large).await;
        assert!(service.hear().await == large(1));
    });
}

#[test]
fn a_remote_that_does_not_read_holds_the_service_back() {
    run(async {
        let (_machine, _proxy, mut service, mut session) = connected().await;
        let large_call = |id| {
            let mut message = call(id, READ, None);
            if let ToProxy::Call(call) = &mut message {
                call.arguments.push(Value::Bytes(vec![7; 1 << 20]));
            }
            message
        };
        let last = fill(&mut service.writer, large_call).await;
        let reading = async { while session.next_id().await != last {} };
        tokio::join!(service.say([]), reading);
    });
}

#[test]
fn a_violation_ends_the_channel_and_its_connection() {
    run(async {
        let machine = Machine::new();
        let mut proxy = machine.start(machine.acceptor());
        let (mut service, task) = machine.service().await;
        let mut session = proxy.session().await;
        service.say([call(1, Handle(9), None)]).await;
        assert!(matches!(task.await, Ok(ChannelError::Protocol(_))));
        service.until_closed().await;
        session.until_closed().await;
    });
}
