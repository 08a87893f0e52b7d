//! Merged look-ups give each caller what it would have had alone.

use std::cell::{Cell, RefCell};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::*;
use crate::sqlite::MAX_KEYS;

type Lookup = (&'static str, Vec<Value>);

async fn together(client: &mut Client, lookups: &[Lookup]) -> Vec<Reply> {
    let ids: Vec<_> = lookups.iter().map(|l| client.send(l.0, &l.1)).collect();
    let mut replies = Vec::new();
    for id in ids {
        replies.push(client.reply(id).await);
    }
    replies
}

/// Keys that repeat, are missing, have several rows or a bad one, or have the wrong type.
fn lookup() -> impl Strategy<Value = Lookup> {
    let id = || prop_oneof![20 => (0..7i64).prop_map(int), 1 => Just(text("1"))];
    let hash = prop::collection::vec(0..4u8, 0..2).prop_map(Value::Bytes);
    let kind = prop::sample::select(vec![Value::Null, text("a"), text("b"), text("none")]);
    prop_oneof![
        id().prop_map(|id| ("hash_of", vec![id])),
        hash.prop_map(|hash| ("with_hash", vec![hash])),
        (kind, id()).prop_map(|(kind, id)| ("parts", vec![kind, id])),
    ]
}

#[test]
fn merged_and_single_execution_agree() {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime
        .enable_all()
        .build_local(Default::default())
        .unwrap();
    let (_site, _proxy, mut client) = runtime.block_on(running());
    let mut reordered = client.signature("parts");
    reordered.columns.reverse();
    client.bind(reordered);

    let (client, merged) = (RefCell::new(client), Cell::new(0));
    let mut runner = TestRunner::new(Config {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    });
    let result = runner.run(&prop::collection::vec(lookup(), 1..40), |lookups| {
        let client = &mut *client.borrow_mut();
        let replies = runtime.block_on(together(client, &lookups));
        for ((name, arguments), reply) in lookups.iter().zip(replies) {
            merged.update(|count| count + usize::from(reply.cost.shared_by > 1));
            let alone = runtime.block_on(client.call(name, arguments));
            prop_assert_eq!(reply.outcome, alone);
        }
        Ok(())
    });
    result.unwrap();
    assert!(merged.get() > 100, "only {merged:?} calls were merged");
}

#[tokio::test(flavor = "local")]
async fn waiting_look_ups_fill_statements_up_to_the_limit() {
    let (_site, _proxy, mut client) = running().await;
    let hashes = Value::Bytes(vec![9; 20 * 2000]);
    client.call("fill", &[int(100), hashes]).await.unwrap();
    let lookups: Vec<_> = (100..2100).map(|id| ("hash_of", vec![int(id)])).collect();
    let replies = together(&mut client, &lookups).await;
    for (id, reply) in (100..).zip(&replies) {
        assert_eq!(reply.outcome, rows(&[int(id), Value::Bytes(vec![9; 20])]));
    }
    let largest = replies.iter().map(|reply| reply.cost.shared_by).max();
    assert_eq!(largest, Some(MAX_KEYS as u32));
}

#[tokio::test(flavor = "local")]
async fn a_look_up_sees_every_write_committed_before_it() {
    let (_site, _proxy, mut client) = running().await;
    for id in 100..120 {
        let (lookups, hash) = (
            vec![("hash_of", vec![int(id)]); 2],
            Value::Bytes(vec![1; 20]),
        );
        together(&mut client, &lookups).await;
        client.call("fill", &[int(id), hash.clone()]).await.unwrap();
        for reply in together(&mut client, &lookups).await {
            assert_eq!(reply.outcome, rows(&[int(id), hash.clone()]));
        }
    }
}

#[tokio::test(flavor = "local")]
async fn results_that_pass_the_limit_together_are_fetched_singly() {
    let (_site, _proxy, mut client) = running().await;
    let padded = |id| ("padded", vec![int(id), int(3_000_000)]);
    for (ids, fits) in [([1, 2, 3], [true, true, false]), ([1; 3], [true; 3])] {
        let replies = together(&mut client, &ids.map(padded)).await;
        for (reply, fits) in replies.into_iter().zip(fits) {
            assert_eq!(reply.outcome.err(), (!fits).then_some(Failure::TooLarge));
            assert_eq!(reply.cost.shared_by, 1);
        }
    }
}

#[tokio::test(flavor = "local")]
async fn one_slow_key_fails_no_other_caller() {
    let (_site, _proxy, mut client) = running().await;
    let slow = client.send_within(Some(3000), "endless_for_two", &[int(2)]);
    let quick = client.send_within(Some(3000), "endless_for_two", &[int(1)]);
    assert_eq!(client.outcome(quick).await, rows(&[int(1)]));
    client.cancel(slow);
    assert!(client.outcome(slow).await.is_err());
}

async fn refusal(sql: &str) -> Option<String> {
    let header = "-- name: p :many\n-- params: id i64\n-- returns: x i64\n-- merge: id = x\n";
    let site = Site::new(&format!("{header}{sql}"));
    let (StartError::Invalid(error) | StartError::Unavailable(error)) = site.start().await.err()?;
    Some(error.cause)
}

#[tokio::test(flavor = "local")]
async fn a_select_whose_rows_depend_on_the_other_keys_is_refused_at_start() {
    for (select, rest, reason) in [
        ("x", "x IN (:id) LIMIT 1", "LIMIT"),
        ("x", "x IN (:id) GROUP BY y", "GROUP BY"),
        ("x", "x IN (:id) UNION SELECT 1", "single SELECT"),
        ("x, count(*)", "x IN (:id)", "aggregate"),
        ("x, (SELECT max(tab.y))", "x IN (:id)", "aggregate"),
        ("x, rank() OVER ()", "x IN (:id)", "window"),
        ("x", "x IN (:id) ORDER BY rank() OVER ()", "window"),
        ("x, (SELECT randomblob(8))", "x IN (:id)", "random"),
        ("x", "x = :id", "needs `x IN (:id)`"),
        ("x", "x IN (:id, 1)", "needs `x IN (:id)`"),
        ("x", "x NOT IN (:id)", "needs `x IN (:id)`"),
        ("x", "NOT x IN (:id)", "needs `x IN (:id)`"),
        ("x", "x + 1 IN (:id)", "needs `x IN (:id)`"),
        ("x", "x IN (:id) OR y", "only by AND"),
        (
            "x",
            "x IN (:id) AND y IS DISTINCT FROM 1 OR y",
            "only by AND",
        ),
        ("x", "x IN (:id) AND y GLOB 'a' OR y", "only by AND"),
        ("x", "x IN (SELECT x FROM part WHERE x IN (:id))", "needs"),
        ("x", "y IN (:id)", "returned as `x`"),
        ("*", "y IN (:id)", "returned as `x`"),
        ("y AS x", "x IN (:id)", "returned as `x`"),
    ] {
        let sql = format!("SELECT {select} FROM tab WHERE {rest}");
        let cause = refusal(&sql).await.expect(&sql);
        assert!(cause.contains(reason), "{sql}: {cause}");
    }
    let other_table = "SELECT p.x FROM tab t, part p WHERE t.x IN (:id)";
    assert!(refusal(other_table).await.is_some());
}

#[tokio::test(flavor = "local")]
async fn subqueries_may_do_what_the_outer_select_may_not() {
    for sql in [
        "SELECT x, (SELECT count(*) FROM part WHERE part.x = tab.x) FROM tab WHERE x IN (:id)",
        "WITH t AS (SELECT x, rank() OVER () FROM tab LIMIT 3) SELECT * FROM t WHERE x IN (:id)",
        "SELECT DISTINCT t.\"X\", max(y, 1) FROM tab t WHERE (y AND (x IN (:id))) ORDER BY y",
    ] {
        assert_eq!(refusal(sql).await, None);
    }
}
