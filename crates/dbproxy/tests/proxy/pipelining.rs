//! Reads that PostgreSQL is sent back to back.

use super::*;
use crate::client::Request;

pub(crate) fn tests() -> Vec<Test> {
    let tests = suite![
        pipelined_reads_give_what_they_would_alone,
        a_slow_or_cancelled_read_fails_none_behind_it,
        each_pipelined_read_has_its_own_user,
    ];
    tests.map(|test| test.only(&[Engine::Postgres])).collect()
}

const READS: &str = "
-- name: work :one
-- params: seconds f64, size i32, factor i64?
-- returns: padding text, product i64
SELECT repeat('x', :size) AS padding, 12 * :factor AS product FROM pg_sleep(:seconds);

-- name: connection :one
-- returns: id i32
SELECT pg_backend_pid() AS id;";

fn work(seconds: f64, size: i64, factor: Value) -> Request {
    ("work", vec![Value::F64(seconds), int(size), factor], None)
}

async fn start(site: &Site) -> Client {
    site.declare(READS);
    site.start_with(|s| {
        (s.limits.readers, s.limits.bytes) = (3, 10_000);
        s.revocation = identity::check(Duration::ZERO);
    })
    .await
}

/// Only reads that were quick when they last ran are pipelined.
async fn make_quick(client: &mut Client, request: Request) {
    let request = [request];
    while client.together(&request).await[0].cost.micros > 4000 {}
}

/// Their outcomes, and whether one pipeline took them. If none does, two workers take the first two
/// calls.
async fn pipeline(client: &mut Client, requests: &[Request]) -> (Vec<Outcome>, bool) {
    let probe = ("connection", Vec::new(), None);
    make_quick(client, work(0.0, 1, int(1))).await;
    make_quick(client, probe.clone()).await;
    let requests = [&[probe.clone(), probe], requests].concat();
    let replies = client.together(&requests).await.into_iter();
    let mut outcomes: Vec<_> = replies.map(|reply| reply.outcome).collect();
    (outcomes.split_off(2), outcomes[0] == outcomes[1])
}

async fn pipelined_reads_give_what_they_would_alone(site: &Site) {
    let mut client = start(site).await;
    let good = |n| {
        (
            work(0.0, n, int(n)),
            rows(&[text(&"x".repeat(n as usize)), int(12 * n)]),
        )
    };
    let (requests, expected): (Vec<_>, Vec<_>) = [
        good(1),
        (work(0.0, 1, Value::Null), Err(Failure::BadValue)),
        good(2),
        (work(0.0, 20_000, int(1)), Err(Failure::TooLarge)),
        good(3),
        (work(0.0, 1, int(i64::MAX)), Err(Failure::BadArgument)),
        good(4),
    ]
    .into_iter()
    .unzip();
    until(async || {
        let (outcomes, was_pipelined) = pipeline(&mut client, &requests).await;
        assert_eq!(outcomes, expected);
        was_pipelined
    })
    .await;
    for (request, expected) in requests.into_iter().zip(expected) {
        assert_eq!(client.together(&[request]).await[0].outcome, expected);
    }
}

async fn a_slow_or_cancelled_read_fails_none_behind_it(site: &Site) {
    let mut client = start(site).await;
    let (quick, endless) = (work(0.0, 1, int(1)), work(600.0, 1, int(1)).1);
    for (deadline, is_cancelled_early, failure) in [
        (None, false, Failure::Cancelled),
        (None, true, Failure::Cancelled),
        (Some(200), false, Failure::Timeout),
    ] {
        make_quick(&mut client, quick.clone()).await;
        let before = client.send("work", &quick.1);
        let slow = client.send_within(deadline, "work", &endless);
        let after = [(); 3].map(|()| client.send("work", &quick.1));
        assert_eq!(client.outcome(before).await, rows(&[text("x"), int(12)]));
        if is_cancelled_early {
            client.cancel(slow);
        }
        for id in after {
            assert_eq!(client.outcome(id).await, rows(&[text("x"), int(12)]));
        }
        if deadline.is_none() {
            client.cancel(slow);
        }
        assert_eq!(client.outcome(slow).await, Err(failure));
        calls::sleepers(site, 0).await;
    }
}

async fn each_pipelined_read_has_its_own_user(site: &Site) {
    let mut client = start(site).await;
    let [one, two, gone] = [1, 2, 3].map(|user| ("docs", Vec::new(), site.token(user)));
    until(async || {
        make_quick(&mut client, one.clone()).await;
        let (outcomes, was_pipelined) = pipeline(&mut client, &[one.clone(), two.clone()]).await;
        assert_eq!(outcomes, [ints(&[1, 3]), ints(&[2])]);
        was_pipelined
    })
    .await;
    make_quick(&mut client, one.clone()).await;
    let (outcomes, _) = pipeline(&mut client, &[one, gone, two]).await;
    assert_eq!(
        outcomes,
        [ints(&[1, 3]), Err(identity::REVOKED), ints(&[2])]
    );
}
