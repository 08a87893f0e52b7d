//! A server that goes away, and comes back.

use super::*;

pub(crate) fn tests() -> Vec<Test> {
    let tests = suite![a_proxy_rides_out_restarts_and_runs_no_write_twice];
    tests
        .map(|test| test.on_servers().with_own_server())
        .collect()
}

/// The proxy goes on running meanwhile.
async fn act(site: &Site, action: fn(&casemate_test_databases::Server)) {
    let server = site.database.server().clone();
    let done = tokio::task::spawn_blocking(move || action(&server));
    done.await.unwrap();
}

/// It is one test, as a server takes long to make.
async fn a_proxy_rides_out_restarts_and_runs_no_write_twice(site: &Site) {
    let mut client = site.start().await;
    first_calls_after_an_unnoticed_restart_succeed(site, &mut client).await;
    calls_fail_until_it_is_back(site, &mut client).await;
    assert_eq!(client.notes().await, ["first", "back"]);
}

async fn first_calls_after_an_unnoticed_restart_succeed(site: &Site, client: &mut Client) {
    // This blocks the thread, so the proxy sees nothing of it.
    let restart = || {
        site.database.server().stop();
        site.database.server().start_again();
    };
    restart();
    client.note("first").await.unwrap();
    assert_eq!(client.notes().await, ["first"]);

    // A worker may still be connecting again, and would rightly take a restart for an outage.
    site.proxy().close().await;
    *client = site.start().await;
    restart();
    for reply in client
        .together(&vec![("hash_of", vec![int(1)], None); 2])
        .await
    {
        assert_eq!(reply.outcome, rows(&[int(1), bytes(&[1])]));
    }
    client.begin();
    assert_eq!(
        client.call("set_balance", &[int(1), int(7)]).await,
        count(1)
    );
    client.commit().await.unwrap();
}

async fn calls_fail_until_it_is_back(site: &Site, client: &mut Client) {
    let mut other = site.client("b");
    other.begin();
    other.note("lost").await.unwrap();
    let running = client.send("note_endlessly", &[]);
    calls::sleepers(site, 1).await;
    act(site, |server| server.kill()).await;
    assert_eq!(client.outcome(running).await, Err(Failure::Unavailable));
    assert_eq!(other.note("lost").await, Err(Failure::Unavailable));
    assert_eq!(other.commit().await, Err(Failure::Aborted));

    // None waits for its deadline, which is after the test's own.
    for _ in 0..3 {
        assert_eq!(client.note("down").await, Err(Failure::Unavailable));
        assert_eq!(client.call("notes", &[]).await, Err(Failure::Unavailable));
        client.begin();
        assert_eq!(client.note("down").await, Err(Failure::Unavailable));
        client.commit().await.unwrap_err();
    }
    act(site, |server| server.start_again()).await;
    until(async || site.log().contains("the database is back")).await;
    client.note("back").await.unwrap();
    assert_eq!(client.call("balance", &[int(1)]).await, ints(&[7]));
}
