//! What a service cannot do, to the database or to another service.

use casemate_wire::Message;
use casemate_wire::database::{MAX_CALLS, MAX_FIELDS, MAX_HANDLES};

use super::*;
use crate::allowance::LINES;
use crate::link::MAX_ARGUMENT_BYTES;
use crate::turns::Lane;

/// Passes before the deadline of a call that claims none, so that waiting for one is a timeout.
const SOONER: Option<u32> = Some(8000);

#[tokio::test(flavor = "local")]
async fn an_ungranted_call_is_refused_and_the_log_names_the_line_to_add() {
    let (site, mut proxy, _) = running().await;
    let mut client = site.client_granted(&mut proxy, "a", &["notes"]);
    assert_eq!(
        client.call("note", &[text("x")]).await,
        Err(Failure::Denied)
    );
    assert_eq!(client.notes().await, []);
    assert!(site.log().contains(
        "service `a` may not call `main.note`\n\
         help: add \"main.note\" to `grants` under [service.a]"
    ));

    let (parameters, echo) = (Vec::new(), client.signature("echo"));
    client.bind(Signature { parameters, ..echo });
    assert_eq!(client.call("echo", &[]).await, Err(Failure::Denied));
    let mut stranger = site.client_granted(&mut proxy, "stranger", &[]);
    assert_eq!(stranger.call("notes", &[]).await, Err(Failure::Denied));
}

#[tokio::test(flavor = "local")]
async fn each_channel_of_a_service_keeps_its_own_grants() {
    let (site, mut proxy, _) = running().await;
    let mut old = site.client_granted(&mut proxy, "a", &["note"]);
    let mut new = site.client_granted(&mut proxy, "a", &["notes"]);
    assert_eq!(old.call("note", &[text("old")]).await, Ok(Output::Count(1)));
    assert_eq!(old.call("notes", &[]).await, Err(Failure::Denied));
    assert_eq!(new.call("note", &[text("new")]).await, Err(Failure::Denied));
    assert_eq!(new.notes().await, [text("old")]);
}

#[tokio::test(flavor = "local")]
async fn a_service_cannot_flood_the_log() {
    let (site, mut proxy, _first) = running().await;
    for _ in 0..2 {
        let mut client = site.client_granted(&mut proxy, "a", &[]);
        let calls: Vec<_> = (0..10 * LINES).map(|_| client.send("notes", &[])).collect();
        client.reply(*calls.last().unwrap()).await;
    }
    assert_eq!(site.log().matches("may not call").count(), LINES as usize);
}

#[tokio::test(flavor = "local")]
async fn arguments_of_the_wrong_type_or_number_are_refused() {
    let (_site, _proxy, mut client) = running().await;
    for arguments in [&[text("1")][..], &[Value::Null], &[], &[int(1), int(2)]] {
        let outcome = client.call("hash_of", arguments).await;
        assert_eq!(outcome, Err(Failure::BadArgument));
    }
    let (nan, yes) = (Value::F64(f64::NAN), Value::Bool(true));
    let arguments = [int(1), nan, yes, Value::Null, Value::Null];
    let outcome = client.call("echo", &arguments).await;
    assert_eq!(outcome, Err(Failure::BadArgument));
}

#[tokio::test(flavor = "local")]
async fn a_service_that_breaks_the_protocol_loses_only_its_own_channel() {
    let (site, mut proxy, mut innocent) = running().await;
    let notes = innocent.signature("notes");
    let call = |id, handle, arguments| {
        ToProxy::Call(Call {
            id: CallId(id),
            handle: Handle(handle),
            context: Context::default(),
            arguments: vec![Value::Null; arguments],
        })
    };
    let name = "two\nlines".to_owned();
    let misnamed = Signature {
        name,
        ..notes.clone()
    };
    for breach in [
        ToProxy::Bind(Handle(0), notes.clone()),
        ToProxy::Bind(Handle(MAX_HANDLES as u32), notes),
        ToProxy::Bind(Handle(100), misnamed),
        call(2, 100, 0),
        call(1, 0, 1),
        call(2, 0, MAX_FIELDS + 1),
    ] {
        let mut client = site.client(&mut proxy, "b");
        client.send("note_endlessly", &[]);
        client.notes().await;
        client.sender.send(&breach).unwrap();
        let error = client.session.await.unwrap();
        assert!(matches!(error, ChannelError::Protocol(_)), "{breach:?}");
        assert!(client.reader.receive().await.is_err());
        // Its statement has gone with it, and left the writer free.
        let write = innocent.send_within(SOONER, "note", &[text("x")]);
        assert_eq!(innocent.outcome(write).await, Ok(Output::Count(1)));
    }
}

#[tokio::test(flavor = "local")]
async fn a_runaway_statement_is_interrupted_by_its_deadline_or_a_cancellation() {
    let (_site, _proxy, mut client) = running().await;
    let late = client.send_within(Some(50), "note_endlessly", &[]);
    assert_eq!(client.outcome(late).await, Err(Failure::Timeout));

    let running = client.send("note_endlessly", &[]);
    let waiting = client.send("note", &[text("cancelled")]);
    let next = client.send_within(SOONER, "note", &[text("next")]);
    client.notes().await;
    for id in [waiting, running] {
        client.cancel(id);
    }
    assert_eq!(client.outcome(running).await, Err(Failure::Cancelled));
    assert_eq!(client.outcome(waiting).await, Err(Failure::Cancelled));
    client.outcome(next).await.unwrap();
    assert_eq!(client.notes().await, [text("next")]);
}

#[tokio::test(flavor = "local")]
async fn a_claimed_deadline_is_clamped() {
    let (_site, _proxy, mut client) = running().await;
    let endless = client.send_within(Some(u32::MAX), "note_endlessly", &[]);
    assert_eq!(client.outcome(endless).await, Err(Failure::Timeout));
}

#[tokio::test(flavor = "local")]
async fn an_endless_result_is_cut_off() {
    let (_site, _proxy, mut client) = running().await;
    assert_eq!(client.call("numbers", &[]).await, Err(Failure::TooLarge));
    assert_eq!(client.notes().await, []);
}

#[tokio::test(flavor = "local")]
async fn calls_past_the_limits_in_flight_are_refused() {
    let (site, mut proxy, mut many) = running().await;
    many.send("note_endlessly", &[]);
    let calls: Vec<_> = (0..MAX_CALLS)
        .map(|_| many.send("note", &[text("x")]))
        .collect();
    let last = many.outcome(calls[MAX_CALLS - 1]).await;
    assert_eq!((last, many.early.len()), (Err(Failure::Overloaded), 0));

    let mut large = site.client(&mut proxy, "b");
    let size = ToProxy::LIMIT - 1000;
    let body = [text(&"x".repeat(size))];
    let calls = (0..=MAX_ARGUMENT_BYTES / size).map(|_| large.send("note", &body));
    let last = calls.fold(CallId(0), |_, id| id);
    let last = large.outcome(last).await;
    assert_eq!((last, large.early.len()), (Err(Failure::Overloaded), 0));
}

#[tokio::test(flavor = "local")]
async fn a_service_that_reads_no_replies_is_not_served_until_it_does() {
    let (site, mut proxy, mut other) = running().await;
    let mut deaf = site.client(&mut proxy, "b");
    let size = [int(1_000_000)];
    let calls: Vec<_> = (0..20).map(|_| deaf.send("note_padded", &size)).collect();
    for _ in &calls {
        other.call("note", &[text("other")]).await.unwrap();
    }
    let served = |notes: Vec<Value>| notes.len() - calls.len();
    assert!(served(other.notes().await) < 5);
    for &id in &calls {
        deaf.outcome(id).await.unwrap();
    }
    assert_eq!(served(other.notes().await), calls.len());
}

#[tokio::test(flavor = "local")]
async fn one_services_slow_reads_leave_a_worker_for_the_others() {
    let (site, mut proxy, mut other) = running().await;
    let mut channels = [(); Lane::READERS].map(|()| site.client(&mut proxy, "b"));
    for channel in &mut channels {
        channel.send("endless_for_two", &[int(2)]);
        channel.call("note", &[text("x")]).await.unwrap();
    }
    let read = other.send_within(SOONER, "hash_of", &[int(9)]);
    assert_eq!(other.outcome(read).await, rows(&[]));
    channels.into_iter().for_each(|c| c.reader.hang_up());
}

#[tokio::test(flavor = "local")]
async fn services_take_turns_at_the_writer() {
    let (site, mut proxy, mut busy) = running().await;
    let mut quiet = site.client(&mut proxy, "b");
    let blocker = busy.send("note_endlessly", &[]);
    let calls = [(); 3].map(|()| busy.send("note", &[text("busy")]));
    busy.notes().await;
    quiet.send("note", &[text("quiet")]);
    quiet.notes().await;
    busy.cancel(blocker);
    busy.outcome(calls[2]).await.unwrap();
    let order = ["quiet", "busy", "busy", "busy"].map(text);
    assert_eq!(busy.notes().await, order);
}
