//! What a service may not call or say.

use casemate_wire::database::{
    Call, CallId, Handle, MAX_HANDLES, MAX_TRANSACTIONS, MAX_VALUES, Signature, ToProxy,
    TransactionId,
};
use casemate_wire::{ChannelError, Context};

use super::*;

pub(crate) fn tests() -> Vec<Test> {
    Vec::from_iter(suite![
        an_ungranted_call_is_refused_and_the_log_names_the_line_to_add,
        each_channel_of_a_service_keeps_its_own_grants,
        a_service_cannot_flood_the_log,
        a_service_that_breaks_the_protocol_loses_only_its_own_channel,
    ])
}

async fn an_ungranted_call_is_refused_and_the_log_names_the_line_to_add(site: &Site) {
    site.start().await;
    let mut client = site.client_granted("a", &["notes"]);
    assert_eq!(client.note("x").await, Err(Failure::Denied));
    assert!(client.notes().await.is_empty());
    assert!(site.log().contains(
        "service `a` may not call `main.note`\n\
         help: add \"main.note\" to `grants` under [service.a]"
    ));

    let (parameters, balance) = (Vec::new(), client.signature("balance"));
    client.bind(Signature {
        parameters,
        ..balance
    });
    assert_eq!(client.call("balance", &[]).await, Err(Failure::Denied));
    let mut stranger = site.client_granted("stranger", &[]);
    assert_eq!(stranger.call("notes", &[]).await, Err(Failure::Denied));
}

async fn each_channel_of_a_service_keeps_its_own_grants(site: &Site) {
    site.start().await;
    let mut old = site.client_granted("a", &["note"]);
    let mut new = site.client_granted("a", &["notes"]);
    old.note("old").await.unwrap();
    assert_eq!(old.call("notes", &[]).await, Err(Failure::Denied));
    assert_eq!(new.note("new").await, Err(Failure::Denied));
    assert_eq!(new.notes().await, ["old"]);
}

async fn a_service_cannot_flood_the_log(site: &Site) {
    site.start().await;
    for mut client in [(); 2].map(|()| site.client_granted("a", &[])) {
        let calls = [(); 200].map(|()| client.send("notes", &[]));
        client.reply(calls[199]).await;
    }
    assert_eq!(site.log().matches("may not call").count(), 20);
}

async fn a_service_that_breaks_the_protocol_loses_only_its_own_channel(site: &Site) {
    let mut innocent = site.start_with(|s| s.limits.writers = 1).await;
    let notes = innocent.signature("notes");
    let call = |id, handle, transaction, arguments| {
        ToProxy::Call(Call {
            id,
            handle: Handle(handle),
            transaction,
            context: Context::default(),
            arguments: vec![Value::Null; arguments],
        })
    };
    let name = "two\nlines".to_owned();
    let misnamed = Signature {
        name,
        ..notes.clone()
    };
    // A client numbers its transactions and calls in one series.
    let (open, running) = (TransactionId(1), CallId(2));
    let (unopened, free) = (TransactionId(99), CallId(99));
    let too_many = (100..).map(|id| ToProxy::Begin(TransactionId(id)));
    for breach in [
        vec![ToProxy::Bind(Handle(0), notes.clone())],
        vec![ToProxy::Bind(Handle(MAX_HANDLES as u32), notes)],
        vec![ToProxy::Bind(Handle(100), misnamed)],
        vec![call(free, 100, None, 0)],
        vec![call(running, 0, None, 1)],
        vec![call(free, 0, None, MAX_VALUES + 1)],
        vec![call(free, 0, Some(unopened), 0)],
        vec![ToProxy::Begin(open)],
        vec![ToProxy::Commit(running, open)],
        vec![ToProxy::Commit(free, unopened)],
        vec![ToProxy::Commit(free, open), ToProxy::Rollback(open)],
        vec![ToProxy::Rollback(unopened)],
        too_many.take(MAX_TRANSACTIONS).collect(),
    ] {
        let mut client = site.client("b");
        client.begin();
        assert_eq!(client.send("note_endlessly", &[]), running);
        client.settle().await;
        breach.iter().for_each(|message| client.tell(message));
        let error = client.session.await.unwrap();
        assert!(
            matches!(error, ChannelError::Protocol(_)),
            "{:?}",
            breach[0]
        );
        assert!(client.reader.receive().await.is_err());
        // Its statement has gone with it, and left the writer free.
        innocent.note("x").await.unwrap();
    }
    assert_eq!(innocent.notes().await, ["x"; 13]);
}
