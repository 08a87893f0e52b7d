//! Merged look-ups give each caller what it would have had alone.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::client::Request;

pub(crate) fn tests() -> Vec<Test> {
    Vec::from_iter(suite![
        merged_and_single_execution_agree,
        waiting_look_ups_fill_statements_up_to_the_limit,
        a_look_up_sees_every_write_committed_before_it,
        results_that_pass_the_limit_together_are_fetched_singly,
        one_slow_key_fails_no_other_caller,
        a_reply_has_its_share_of_the_work_and_its_own_wait,
    ])
}

const LOOKUPS: &str = "
-- name: with_hash :one
-- params: hash bytes
-- returns: x i64, y bytes
-- merge: hash = y
SELECT * FROM tab WHERE y IN (:hash);

-- name: with_uuid :many
-- params: u uuid
-- returns: u uuid, x i64, y bytes
-- merge: u = u
SELECT u, x, y FROM tab WHERE u IN (:u) ORDER BY x;

-- name: parts :many
-- params: kind text?, id i64
-- returns: id i64, owner i64, kind text?, size i32
-- order: newest = p.id DESC
-- order: oldest = p.id
-- merge: id = owner
SELECT p.id, p.x AS owner, kind, size FROM part p JOIN tab t ON t.x = p.x
WHERE (:kind IS NULL OR kind = :kind) AND p.x IN (:id) ORDER BY :order;";

/// Keys that repeat, are missing, have several rows, a bad one or too large a one, or have the
/// wrong type.
fn lookup(tokens: Vec<Option<String>>) -> impl Strategy<Value = Request> {
    let key = |good: BoxedStrategy<Value>| prop_oneof![20 => good, 1 => select(vec![text("1"), Value::Null])];
    let id = || key((0..7i64).prop_map(int).boxed());
    let hash = prop::collection::vec(0..4u8, 0..2).prop_map(Value::Bytes);
    let uuid = (0..5u8).prop_map(|byte| Value::Uuid([byte; 16]));
    let kind = select(vec![Value::Null, text("a"), text("b")]);
    let size = select(vec![int(1), int(1000)]);
    let order = (0..2i64).prop_map(int);
    let call = prop_oneof![
        id().prop_map(|id| ("hash_of", vec![id])),
        id().prop_map(|id| ("doc", vec![id])),
        key(hash.boxed()).prop_map(|hash| ("with_hash", vec![hash])),
        key(uuid.boxed()).prop_map(|uuid| ("with_uuid", vec![uuid])),
        (id(), size).prop_map(|(id, size)| ("padded", vec![id, size])),
        (kind, id(), order).prop_map(|(kind, id, order)| ("parts", vec![kind, id, order])),
    ];
    (call, select(tokens)).prop_map(|((name, arguments), token)| (name, arguments, token))
}

async fn merged_and_single_execution_agree(site: &Site) {
    site.declare(LOOKUPS);
    let tight = |s: &mut casemate_dbproxy::Settings| {
        (s.limits.rows, s.limits.bytes, s.limits.readers) = (5, 4000, 3);
    };
    let mut client = site.start_with(tight).await;
    let mut reordered = client.signature("parts");
    reordered.columns.reverse();
    client.bind(reordered);

    let lookup = lookup(vec![None, site.token(1), site.token(2)]);
    let (mut merged, mut failures) = (BTreeSet::new(), BTreeSet::new());
    for lookups in cases(40, prop::collection::vec(lookup, 1..40)) {
        let replies = client.together(&lookups).await;
        for (lookup, reply) in lookups.iter().zip(replies) {
            let alone = client.together(std::slice::from_ref(lookup)).await;
            assert!(alone[0].cost.shared_by <= 1);
            assert_eq!(reply.outcome, alone[0].outcome, "{lookup:?} in {lookups:?}");
            merged.extend((reply.cost.shared_by > 1).then_some(lookup.0));
            failures.extend(reply.outcome.err().map(|failure| format!("{failure:?}")));
        }
    }
    assert_eq!(merged.len(), 6, "only {merged:?} were merged");
    assert_eq!(
        Vec::from_iter(failures).join(" "),
        "BadArgument BadValue Identity(Missing) ManyRows NoRow TooLarge"
    );
}

async fn waiting_look_ups_fill_statements_up_to_the_limit(site: &Site) {
    let mut client = site.start().await;
    let arguments = [list((100..800).map(int)), vec![bytes(&[9; 20])]].concat();
    assert_eq!(client.call("fill", &arguments).await, count(700));
    // They pile up behind this.
    let blocker = client.send("endless_for_two", &[int(2)]);
    let calls = Vec::from_iter((100..800).map(|id| (id, client.send("hash_of", &[int(id)]))));
    client.cancel(blocker);
    let mut largest = 0;
    for (id, call) in calls {
        let reply = client.reply(call).await;
        assert_eq!(reply.outcome, rows(&[int(id), bytes(&[9; 20])]));
        largest = largest.max(reply.cost.shared_by);
    }
    assert_eq!(largest, 256);
}

async fn a_look_up_sees_every_write_committed_before_it(site: &Site) {
    let mut client = site.start_with(|s| s.limits.readers = 3).await;
    for id in 100..120 {
        let (lookups, hash) = (vec![("hash_of", vec![int(id)], None); 2], bytes(&[1]));
        client.together(&lookups).await;
        let arguments = [int(1), int(id), hash.clone()];
        client.call("fill", &arguments).await.unwrap();
        for reply in client.together(&lookups).await {
            assert_eq!(reply.outcome, rows(&[int(id), hash.clone()]));
            assert_eq!(reply.cost.shared_by, 2);
        }
    }
}

async fn results_that_pass_the_limit_together_are_fetched_singly(site: &Site) {
    let mut client = site.start_with(|s| s.limits.bytes = 8000).await;
    let padded = |id| ("padded", vec![int(id), int(3000)], None);
    for (ids, fits) in [([1, 2, 3], [true, true, false]), ([1; 3], [true; 3])] {
        let replies = client.together(&ids.map(padded)).await;
        for (reply, fits) in replies.into_iter().zip(fits) {
            assert_eq!(reply.outcome.err(), (!fits).then_some(Failure::TooLarge));
            assert_eq!(reply.cost.shared_by, 1);
        }
    }
}

async fn one_slow_key_fails_no_other_caller(site: &Site) {
    let mut client = site.start().await;
    let slow = client.send_within(Some(400), "endless_for_two", &[int(2)]);
    let quick = client.send("endless_for_two", &[int(1)]);
    assert_eq!(client.outcome(quick).await, ints(&[1]));
    assert_eq!(client.outcome(slow).await, Err(Failure::Timeout));
}

async fn a_reply_has_its_share_of_the_work_and_its_own_wait(site: &Site) {
    let mut client = site.start_with(|s| s.limits.readers = 1).await;
    let lookups = vec![("hash_of", vec![int(1)], None); 3];
    let merged = client.together(&lookups).await;
    assert!(merged[0].cost.cpu_nanos > 0);
    assert!(merged.iter().all(|reply| reply.cost == merged[0].cost));

    // SQLite's thread is the proxy's. On a busy machine it may take several tries to get a core.
    let is_own = site.engine() == casemate_test_databases::Engine::Sqlite;
    until(async || {
        let slow = client.send_within(Some(300), "endless_for_two", &[int(2)]);
        let behind = client.send("balance", &[int(1)]);
        let (slow, behind) = (client.reply(slow).await, client.reply(behind).await);
        assert!(behind.cost.queue_micros >= slow.cost.micros);
        slow.cost.micros > 100_000 && (!is_own || slow.cost.cpu_nanos > 20_000_000)
    })
    .await;
}
