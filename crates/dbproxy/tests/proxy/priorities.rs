//! A priority orders one service's calls, and gains it nothing against another.

use casemate_wire::Message;
use casemate_wire::database::{CallId, ToProxy};

use super::*;

pub(crate) fn tests() -> Vec<Test> {
    let everywhere = suite![
        priorities_order_calls_and_transactions_over_all_of_a_services_channels,
        a_priority_wins_no_turn_from_another_service,
        a_service_at_its_limit_loses_its_lowest_call_for_a_higher_one,
        a_call_with_no_room_for_its_arguments_sheds_no_other,
        look_ups_merge_only_within_a_priority,
        lower_priorities_leave_a_worker_for_a_higher_one,
    ];
    let servers = suite![costly_reads_are_held_back_beside_a_higher_priority];
    everywhere.chain(servers.map(Test::on_servers)).collect()
}

fn note(client: &mut Client, priority: i16, body: &str) -> CallId {
    client.priority = priority;
    client.send("note", &[text(body)])
}

/// The only writer is taken, until the call that this gives is cancelled.
async fn blocked(site: &Site, calls: usize) -> (Client, CallId) {
    let mut client = (site.start_with(|s| (s.limits.writers, s.limits.calls) = (1, calls))).await;
    let blocker = client.send("note_endlessly", &[]);
    client.notes().await;
    (client, blocker)
}

async fn priorities_order_calls_and_transactions_over_all_of_a_services_channels(site: &Site) {
    let (mut one, blocker) = blocked(site, 100).await;
    let mut other = site.client("a");
    let last = note(&mut one, -1, "6");
    for (priority, body) in [(0, "4"), (7, "2")] {
        one.begin();
        note(&mut one, priority, body);
        one.send_commit();
    }
    note(&mut one, 9, "1");
    note(&mut other, 5, "3");
    one.settle().await;
    note(&mut one, 0, "5");
    one.settle().await;
    other.settle().await;
    one.cancel(blocker);
    one.outcome(last).await.unwrap();
    assert_eq!(one.notes().await, ["1", "2", "3", "4", "5", "6"]);
}

async fn a_priority_wins_no_turn_from_another_service(site: &Site) {
    let (mut boastful, blocker) = blocked(site, 100).await;
    let mut modest = site.client("b");
    let calls = [(); 2].map(|()| note(&mut boastful, i16::MAX, "boastful"));
    note(&mut modest, i16::MIN, "modest");
    boastful.settle().await;
    modest.settle().await;
    boastful.cancel(blocker);
    boastful.outcome(calls[1]).await.unwrap();
    assert_eq!(boastful.notes().await, ["modest", "boastful", "boastful"]);
}

async fn a_service_at_its_limit_loses_its_lowest_call_for_a_higher_one(site: &Site) {
    let (mut client, blocker) = blocked(site, 4).await;
    let sent = [
        (-1, "kept"),
        (-1, "shed"),
        (0, "usual"),
        (-1, "refused"),
        (1, "urgent"),
    ];
    let calls = sent.map(|(priority, body)| note(&mut client, priority, body));
    for lost in [calls[1], calls[3]] {
        assert_eq!(client.outcome(lost).await, Err(Failure::Overloaded));
    }
    client.cancel(blocker);
    client.outcome(calls[0]).await.unwrap();
    assert_eq!(client.notes().await, ["urgent", "usual", "kept"]);
}

async fn a_call_with_no_room_for_its_arguments_sheds_no_other(site: &Site) {
    let (mut client, _blocker) = blocked(site, 10).await;
    let large = "x".repeat(ToProxy::LIMIT - 1000);
    for _ in 0..8 {
        note(&mut client, 0, &large);
    }
    let lowest = note(&mut client, -1, "lowest");
    let refused = note(&mut client, 1, &large);
    assert_eq!(client.outcome(refused).await, Err(Failure::Overloaded));
    assert!(client.early.is_empty());
    // The service was at its limit: one that fits does take the place.
    note(&mut client, 1, "small");
    assert_eq!(client.outcome(lowest).await, Err(Failure::Overloaded));
}

async fn look_ups_merge_only_within_a_priority(site: &Site) {
    let mut client = site.start_with(|s| s.limits.readers = 1).await;
    let blocker = client.send("endless_for_two", &[int(2)]);
    client.settle().await;
    let calls = [0, 1, 0, 1, 0].map(|priority| {
        client.priority = priority;
        client.send("hash_of", &[int(1)])
    });
    client.settle().await;
    client.cancel(blocker);
    let mut shares = Vec::new();
    for call in calls {
        shares.push(client.reply(call).await.cost.shared_by);
    }
    assert_eq!(shares, [3, 2, 3, 2, 3]);
}

/// Runs `test` while the service's priority 1 is active. That lapses after a second, so it is
/// tried again if the machine was too slow.
async fn beside_a_higher_priority(
    urgent: &mut Client,
    mut test: impl AsyncFnMut(&mut Client) -> bool,
) {
    urgent.priority = 1;
    loop {
        let began = std::time::Instant::now();
        urgent.notes().await;
        if test(urgent).await {
            return;
        }
        assert!(began.elapsed() >= Duration::from_secs(1));
    }
}

async fn lower_priorities_leave_a_worker_for_a_higher_one(site: &Site) {
    let mut urgent =
        (site.start_with(|s| (s.limits.readers, s.limits.slow_readers) = (3, 3))).await;
    beside_a_higher_priority(&mut urgent, async |urgent| {
        let mut hogs = [(); 3].map(|()| site.client("a"));
        for hog in &mut hogs {
            hog.send("endless_for_two", &[int(2)]);
            hog.settle().await;
        }
        let call = urgent.send_within(Some(500), "notes", &[]);
        let is_answered = urgent.outcome(call).await.is_ok();
        for hog in hogs {
            hog.hang_up().await;
        }
        is_answered
    })
    .await;
}

async fn costly_reads_are_held_back_beside_a_higher_priority(site: &Site) {
    let sleep = site.pick("", "pg_sleep(:seconds)", "SLEEP(:seconds)");
    site.declare(&format!(
        "-- name: nap :one\n-- params: seconds f64\n-- returns: one i64\nSELECT 1 AS one, {sleep};"
    ));
    let mut urgent =
        (site.start_with(|s| (s.limits.readers, s.limits.slow_readers) = (6, 1))).await;
    let mut usual = site.client("a");
    beside_a_higher_priority(&mut urgent, async |_| {
        usual.call("nap", &[Value::F64(0.005)]).await.unwrap();
        let endless = usual.send("nap", &[Value::F64(600.0)]);
        usual.settle().await;
        // It would be answered at once, if it ran.
        let held = usual.send_within(Some(200), "nap", &[Value::F64(0.0)]);
        let is_held = usual.outcome(held).await == Err(Failure::Timeout);
        usual.cancel(endless);
        usual.outcome(endless).await.unwrap_err();
        is_held
    })
    .await;
}
