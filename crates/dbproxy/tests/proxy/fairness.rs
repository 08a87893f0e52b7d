//! One service's slow calls do not hold up another's.

use super::*;

pub(crate) fn tests() -> Vec<Test> {
    let everywhere = suite![
        slow_reads_of_one_or_two_services_leave_a_worker_for_another,
        services_take_turns_at_one_writer,
    ];
    let servers = suite![
        slow_writes_of_one_or_two_services_leave_a_worker_for_another,
        slow_reads_are_held_back_beside_an_active_service_and_quick_ones_are_not
    ];
    everywhere.chain(servers.map(Test::on_servers)).collect()
}

const WORKERS: usize = 4;

/// Gives the service an endless call for each worker, on a channel of its own so that none merge.
async fn hog(site: &Site, channels: &mut [Client], name: &str, arguments: &[Value]) {
    for channel in channels {
        channel.send(name, arguments);
        channel.settle().await;
    }
    // The workers have had their chance by the time that this is answered.
    site.client("a").settle().await;
}

/// The first has taken all that it may before the second comes.
async fn beside_hogs(
    site: &Site,
    name: &str,
    arguments: &[Value],
    quick: impl AsyncFn(&mut Client),
) {
    let writers = site.pick(1, WORKERS, WORKERS);
    let mut other = site
        .start_with(|s| (s.limits.readers, s.limits.writers) = (WORKERS, writers))
        .await;
    for services in [&["b"][..], &["b", "c"]] {
        let channels = |&service| [(); WORKERS].map(|()| site.client(service));
        let mut hogs: Vec<_> = services.iter().map(channels).collect();
        for channels in &mut hogs {
            hog(site, channels, name, arguments).await;
        }
        quick(&mut other).await;
        calls::sleepers(site, WORKERS - 1).await;
        for channel in hogs.into_iter().flatten() {
            channel.hang_up().await;
        }
        calls::sleepers(site, 0).await;
    }
}

async fn slow_reads_of_one_or_two_services_leave_a_worker_for_another(site: &Site) {
    let read = async |other: &mut Client| assert!(other.notes().await.is_empty());
    beside_hogs(site, "endless_for_two", &[int(2)], read).await;
}

async fn slow_writes_of_one_or_two_services_leave_a_worker_for_another(site: &Site) {
    let write = async |other: &mut Client| {
        assert_eq!(other.call("set_balance", &[int(1), int(0)]).await, count(1));
    };
    beside_hogs(site, "note_endlessly", &[], write).await;
}

async fn services_take_turns_at_one_writer(site: &Site) {
    let mut busy = site.start_with(|s| s.limits.writers = 1).await;
    let mut quiet = site.client("b");
    let blocker = busy.send("note_endlessly", &[]);
    let calls = [(); 3].map(|()| busy.send("note", &[text("busy")]));
    busy.notes().await;
    quiet.send("note", &[text("quiet")]);
    quiet.notes().await;
    busy.cancel(blocker);
    busy.outcome(calls[2]).await.unwrap();
    assert_eq!(busy.notes().await, ["quiet", "busy", "busy", "busy"]);
}

async fn slow_reads_are_held_back_beside_an_active_service_and_quick_ones_are_not(site: &Site) {
    let sleep = site.pick("", "pg_sleep(:seconds)", "SLEEP(:seconds)");
    site.declare(&format!(
        "-- name: nap :one\n-- params: seconds f64\n-- returns: one i64\nSELECT 1 AS one, {sleep};"
    ));
    let mut slow = site
        .start_with(|s| (s.limits.readers, s.limits.slow_readers) = (WORKERS, 1))
        .await;
    let mut other = site.client("b");
    slow.call("nap", &[Value::F64(0.05)]).await.unwrap();
    let endless = slow.send("nap", &[Value::F64(600.0)]);
    calls::sleepers(site, 1).await;
    other.notes().await;
    // It would be answered at once, if it ran.
    let held = slow.send_within(Some(500), "nap", &[Value::F64(0.0)]);
    assert!(slow.notes().await.is_empty());
    assert_eq!(slow.outcome(held).await, Err(Failure::Timeout));
    slow.cancel(endless);
    assert_eq!(slow.call("nap", &[Value::F64(0.0)]).await, ints(&[1]));
}
