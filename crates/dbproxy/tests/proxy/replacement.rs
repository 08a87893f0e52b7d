//! A proxy that is stopping, and its successor on the same file.

use super::*;
use crate::proxy::End;

#[tokio::test(flavor = "local")]
async fn a_stopping_proxy_serves_until_its_last_channel_closes_and_leaves_one_whole_file() {
    let (site, mut proxy, mut client) = running().await;
    let arguments = [text("late")];
    tokio::select! {
        biased;
        _ = proxy.end(true) => panic!("it ended with a channel open"),
        late = client.call("note", &arguments) => assert_eq!(late, Ok(Output::Count(1))),
    }
    drop(client);
    assert!(matches!(proxy.end(true).await, End::Deserted));
    proxy.close().await;
    assert!(!site.dir.path().join("main.db-wal").exists());

    let mut proxy = site.start().await.unwrap();
    assert_eq!(site.client(&mut proxy, "a").notes().await, [text("late")]);
}

#[tokio::test(flavor = "local")]
async fn two_proxies_write_to_one_file_at_once() {
    let (site, old, mut of_old) = running().await;
    let mut new = site.start().await.unwrap();
    let mut of_new = site.client(&mut new, "a");
    let note = |client: &mut Client| client.send("note", &[text("x")]);
    let calls: Vec<_> = (0..10)
        .map(|_| (note(&mut of_old), note(&mut of_new)))
        .collect();
    for (one, other) in calls {
        assert_eq!(of_old.outcome(one).await, Ok(Output::Count(1)));
        assert_eq!(of_new.outcome(other).await, Ok(Output::Count(1)));
    }
    old.close().await;
    assert_eq!(of_new.notes().await.len(), 20);
}

#[tokio::test(flavor = "local")]
async fn a_column_that_its_successor_adds_does_not_disturb_a_proxy() {
    let site = Site::new(
        "-- name: notes :many\n-- returns: body text\nSELECT * FROM note ORDER BY body DESC;\n\
         -- name: note :one\n-- params: body text\n-- returns: body text\n\
         INSERT INTO note (body) VALUES (:body) returning *;",
    );
    let mut old = site.start().await.unwrap();
    let mut client = site.client(&mut old, "a");
    assert_eq!(client.call("note", &[text("a")]).await, rows(&[text("a")]));
    assert_eq!(client.notes().await, [text("a")]);
    site.write(
        "migrations/2_widen.sql",
        "ALTER TABLE note ADD COLUMN more;",
    );
    let _new = site.start().await.unwrap();
    assert_eq!(client.call("note", &[text("b")]).await, rows(&[text("b")]));
    assert_eq!(client.notes().await, [text("b"), text("a")]);
}
