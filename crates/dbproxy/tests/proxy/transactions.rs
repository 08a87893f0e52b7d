//! Transactions that a service opens.

use super::*;

pub(crate) fn tests() -> Vec<Test> {
    let everywhere = suite![
        its_writes_are_seen_by_itself_and_by_others_only_after_its_commit,
        a_rollback_or_a_disconnection_leaves_nothing_for_the_next_caller,
        one_that_outlasts_its_time_is_rolled_back,
        a_failure_or_a_refusal_dooms_the_rest,
        its_calls_run_in_order_and_never_merge,
        one_of_a_service_that_only_reads_sees_one_moment_and_holds_up_no_write,
        calls_that_wait_behind_one_still_meet_their_deadline,
    ];
    let servers = suite![
        one_of_two_that_conflict_is_told_so,
        they_leave_a_writer_for_plain_calls,
        one_service_leaves_room_for_the_transaction_of_another,
    ];
    everywhere.chain(servers.map(Test::on_servers)).collect()
}

async fn its_writes_are_seen_by_itself_and_by_others_only_after_its_commit(site: &Site) {
    let (mut client, mut other) = (site.start().await, site.client("b"));
    client.begin();
    // Without a call it holds no worker.
    other.note("before").await.unwrap();
    client.commit().await.unwrap();

    client.begin();
    client.note("inside").await.unwrap();
    assert_eq!(client.notes().await, ["before", "inside"]);
    assert_eq!(other.notes().await, ["before"]);
    client.commit().await.unwrap();
    assert_eq!(other.notes().await, ["before", "inside"]);
}

async fn a_rollback_or_a_disconnection_leaves_nothing_for_the_next_caller(site: &Site) {
    // With one writer, the next caller has the same connection.
    let mut next = site.start_with(|s| s.limits.writers = 1).await;
    for (hangs_up, is_running) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut client = site.client("b");
        client.begin();
        client.note("lost").await.unwrap();
        let endless = is_running.then(|| client.send("note_endlessly", &[]));
        client.settle().await;
        calls::sleepers(site, is_running.into()).await;
        if hangs_up {
            client.hang_up().await;
        } else {
            client.roll_back();
            if let Some(id) = endless {
                assert_eq!(client.outcome(id).await, Err(Failure::Aborted));
            }
        }
        next.note("kept").await.unwrap();
    }
    assert_eq!(next.notes().await, ["kept"; 4]);
}

async fn one_that_outlasts_its_time_is_rolled_back(site: &Site) {
    let limit = Duration::from_millis(300);
    let mut client = site
        .start_with(|s| s.limits.transaction_timeout = limit)
        .await;
    // On a busy machine the time can pass in the first call, which is the next case.
    until(async || {
        client.begin();
        client.note("lost").await.is_ok()
    })
    .await;
    until(async || {
        site.log()
            .contains("a transaction of service `a` was rolled back")
    })
    .await;
    assert_eq!(client.note("late").await, Err(Failure::Timeout));
    assert_eq!(client.commit().await, Err(Failure::Timeout));

    client.begin();
    assert_eq!(
        client.call("note_endlessly", &[]).await,
        Err(Failure::Timeout)
    );
    assert_eq!(client.commit().await, Err(Failure::Aborted));
    client.note("kept").await.unwrap();
    assert_eq!(client.notes().await, ["kept"]);
}

async fn a_failure_or_a_refusal_dooms_the_rest(site: &Site) {
    site.start().await;
    let mut client = site.client_granted("b", &["note", "notes", "balance", "docs"]);
    for (name, arguments) in [
        ("note", vec![text("")]),
        ("balance", vec![int(9)]),
        ("balance", vec![text("1")]),
        ("docs", vec![]),
        ("hash_of", vec![int(1)]),
    ] {
        for waits in [true, false] {
            client.begin();
            client.note("lost").await.unwrap();
            let failing = client.send(name, &arguments);
            if waits {
                client.outcome(failing).await.unwrap_err();
            }
            for id in [client.send("note", &[text("late")]), client.send_commit()] {
                assert_eq!(client.outcome(id).await, Err(Failure::Aborted), "{name}");
            }
        }
    }
    client.note("kept").await.unwrap();
    assert_eq!(client.notes().await, ["kept"]);
}

async fn its_calls_run_in_order_and_never_merge(site: &Site) {
    let mut client = site.start().await;
    client.begin();
    let before = client.send("hash_of", &[int(9)]);
    client.send("fill", &[int(1), int(9), bytes(&[9])]);
    let after = [(); 3].map(|()| client.send("hash_of", &[int(9)]));
    let transaction = client.transaction.take();
    let outside = [(); 2].map(|()| client.send("hash_of", &[int(9)]));
    let inside = after.map(|id| (id, rows(&[int(9), bytes(&[9])]), 1));
    let rest = [(before, 1), (outside[0], 2), (outside[1], 2)].map(|(id, by)| (id, rows(&[]), by));
    for (id, outcome, shared_by) in inside.into_iter().chain(rest) {
        let reply = client.reply(id).await;
        assert_eq!((reply.outcome, reply.cost.shared_by), (outcome, shared_by));
    }
    client.transaction = transaction;
    client.commit().await.unwrap();
}

async fn one_of_two_that_conflict_is_told_so(site: &Site) {
    let mut clients = [
        site.start_with(|s| s.limits.writers = 3).await,
        site.client("b"),
    ];
    // Each reads what the other then changes.
    for (client, id) in clients.iter_mut().zip([1, 2]) {
        client.begin();
        assert_eq!(client.call("balance", &[int(id)]).await, ints(&[100]));
    }
    let mut sent = Vec::new();
    for (client, id) in clients.iter_mut().zip([2, 1]) {
        sent.push((
            client.send("set_balance", &[int(id), int(0)]),
            client.send_commit(),
        ));
    }
    let mut failures = Vec::new();
    for (client, (write, commit)) in clients.iter_mut().zip(sent) {
        failures.extend(
            client
                .outcome(write)
                .await
                .and(client.outcome(commit).await)
                .err(),
        );
    }
    assert_eq!(failures, [Failure::Conflict]);
    assert_eq!(
        site.database.sql("SELECT sum(balance) FROM account;"),
        "100"
    );
}

async fn they_leave_a_writer_for_plain_calls(site: &Site) {
    let mut plain = site.start_with(|s| s.limits.writers = 3).await;
    let [mut first, mut second, mut third] = ["b", "c", "d"].map(|name| site.client(name));
    for client in [&mut first, &mut second] {
        client.begin();
        client.note("held").await.unwrap();
    }
    third.begin();
    let waiting = third.send("note", &[text("third")]);
    third.settle().await;
    plain.note("plain").await.unwrap();
    first.roll_back();
    assert_eq!(third.outcome(waiting).await, count(1));
    third.commit().await.unwrap();
    assert_eq!(plain.notes().await, ["plain", "third"]);
}

async fn one_service_leaves_room_for_the_transaction_of_another(site: &Site) {
    let mut other = site.start_with(|s| s.limits.writers = 4).await;
    let mut greedy = [(); 3].map(|()| site.client("b"));
    for client in &mut greedy {
        client.begin();
        client.send("note", &[text("held")]);
        client.settle().await;
    }
    other.settle().await;
    other.begin();
    other.note("other").await.unwrap();
    other.commit().await.unwrap();
}

async fn one_of_a_service_that_only_reads_sees_one_moment_and_holds_up_no_write(site: &Site) {
    let mut writer = site.start().await;
    let mut reader = site.client_granted("b", &["notes"]);
    writer.note("before").await.unwrap();
    reader.begin();
    assert_eq!(reader.notes().await, ["before"]);
    writer.note("during").await.unwrap();
    assert_eq!(reader.notes().await, ["before"]);
    reader.commit().await.unwrap();
    assert_eq!(reader.notes().await, ["before", "during"]);
}

async fn calls_that_wait_behind_one_still_meet_their_deadline(site: &Site) {
    let mut holder = site.start_with(|s| s.limits.writers = 1).await;
    holder.begin();
    holder.note("held").await.unwrap();
    let mut waiter = site.client("b");
    let plain = waiter.send_within(Some(50), "note", &[text("late")]);
    waiter.begin();
    let inside = waiter.send_within(Some(50), "note", &[text("late")]);
    for id in [plain, inside, waiter.send_commit()] {
        assert_eq!(waiter.outcome(id).await, Err(Failure::Timeout));
    }
    holder.commit().await.unwrap();
    assert_eq!(holder.notes().await, ["held"]);
}
