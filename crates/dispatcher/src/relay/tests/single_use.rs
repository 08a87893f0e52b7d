//! Processes that are for one request, and that would gladly take more.

use super::*;
use crate::single_use::SingleUse;

fn fresh(reception: &Rc<Reception>, instance: u64) -> Process {
    let (ours, theirs) = UnixStream::pair().unwrap();
    let (member, instance) = (Member::new(Role::Service, "a"), Instance(instance));
    let single_use = Some(SingleUse::default());
    let link = Link::to(reception, &Peer { member, instance }, single_use).unwrap();
    let link = spawn_local(link.run(theirs.into()));
    let (writer, reader) = casemate_wire::open(ours.into());
    Process {
        writer,
        reader,
        link,
    }
}

/// The dispatcher must close the channel, and open no other stream first.
async fn expect_release(mut process: Process) {
    while let Ok(message) = soon(process.reader.receive()).await {
        let is_request = matches!(message, ToService::Relay(_, Down::Open(_)));
        assert!(!is_request, "it was sent a second request");
    }
    soon(process.link).await.unwrap().unwrap();
}

#[tokio::test(flavor = "local")]
async fn it_is_sent_no_second_request_before_during_or_after_its_response() {
    let reception = Reception::new(settings(&[]));
    let mut first = fresh(&reception, 1);
    let mut client = Client::ask(&reception, GET);
    let (stream, _) = first.request().await;
    let waiting = Client::ask(&reception, GET);
    settle().await;
    first.say(stream, [opening("one")]).await;
    assert!(client.read().await.starts_with("HTTP/1.1 200"));
    settle().await;
    first.say(stream, [Up::Data(piece("", true))]).await;
    expect_release(first).await;

    let mut second = fresh(&reception, 2);
    let (stream, _) = second.request().await;
    second.say(stream, [ok("two")]).await;
    assert_eq!(waiting.status().await, "200");
    expect_release(second).await;
    assert!(reception.processes.matching(|_| true).is_empty());
}

#[tokio::test(flavor = "local")]
async fn one_that_never_ends_a_cancelled_stream_is_released_all_the_same() {
    let reception = Reception::new(settings(&[]));
    let mut process = fresh(&reception, 1);
    let client = Client::ask(&reception, POST.trim_end_matches("llo"));
    process.request().await;
    drop(client);
    expect_release(process).await;
}
