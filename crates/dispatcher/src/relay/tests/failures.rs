//! Clients that leave, and processes that die or depart.

use rustix::net::{Shutdown, shutdown};

use super::*;

#[tokio::test(flavor = "local")]
async fn a_cancelled_stream_keeps_its_place_until_the_service_ends_it() {
    let mut settings = settings(&[]);
    settings.services[0].concurrency = Some(1.try_into().unwrap());
    let reception = Reception::new(settings);
    let mut process = Process::link(&reception, "a", 1);
    let client = Client::ask(&reception, POST.trim_end_matches('o'));
    let (stream, _) = process.request().await;
    process.frame().await;
    shutdown(&client.0, Shutdown::Write).unwrap();
    assert_eq!(client.status().await, "400");
    assert!(matches!(process.frame().await, (_, Down::Cancel)));

    let _next = Client::ask(&reception, GET);
    let service = reception.service("a").unwrap();
    settle().await;
    assert_eq!(
        (service.load(), service.fairness.borrow().waiting()),
        (1, 1)
    );
    // What crossed the cancellation is no fault.
    process.say(stream, [opening("late"), Up::Abort]).await;
    assert_eq!(process.request().await.1.head, GET.as_bytes());
}

#[tokio::test(flavor = "local")]
async fn a_request_that_is_known_to_be_bad_reaches_no_service() {
    let reception = Reception::new(settings(&[]));
    let mut process = Process::link(&reception, "a", 1);
    let bad = "POST /a HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\n\r\n1\r\nxy";
    assert_eq!(Client::ask(&reception, bad).status().await, "400");
    let _good = Client::ask(&reception, GET);
    assert_eq!(process.request().await.1.head, GET.as_bytes());
    assert_eq!(reception.service("a").unwrap().load(), 1);
}

const HELD_BACK: &str =
    "POST /a HTTP/1.1\r\nhost: a\r\nexpect: 100-continue\r\ncontent-length: 5\r\n\r\n";

#[tokio::test(flavor = "local")]
async fn a_service_that_asks_for_a_body_and_fails_at_once_gives_502() {
    let (_reception, mut process, stream, client) = begin(HELD_BACK).await;
    process.say(stream, [Up::Continue, Up::Abort]).await;
    let text = client.read_to_close().await;
    assert!(text.starts_with("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 502 "));
}

#[tokio::test(flavor = "local")]
async fn a_body_that_was_never_asked_for_is_timed_once_the_response_has_begun() {
    for sent in ["", "h"] {
        let mut settings = settings(&[]);
        settings.services[0].stall_timeout = Duration::from_millis(50);
        let reception = Reception::new(settings);
        let mut process = Process::link(&reception, "a", 1);
        let client = Client::ask(&reception, &format!("{HELD_BACK}{sent}"));
        let (stream, _) = process.request().await;
        process.say(stream, [opening("x")]).await;
        assert!(client.read_to_close().await.ends_with("1\r\nx\r\n"));
        while !matches!(process.frame().await.1, Down::Cancel) {}
    }
}

#[tokio::test(flavor = "local")]
async fn a_dead_process_costs_only_the_requests_that_it_may_have_seen() {
    let (reception, dead, _, seen) = begin(GET).await;
    // The event loop gets no turn from here on, so a failed write is the first sign of the death.
    drop(dead);
    let mut unsent = Client::ask(&reception, POST);
    assert_eq!(seen.status().await, "502");

    let mut next = Process::link(&reception, "a", 2);
    let (stream, request) = next.request().await;
    assert!(request.head.starts_with(b"POST") && request.has_body);
    let (_, body) = next.frame().await;
    assert!(matches!(body, Down::Data(piece) if piece.bytes == b"hello" && piece.is_last));
    next.say(stream, [ok("done")]).await;
    assert!(unsent.read().await.ends_with("done"));
}

#[tokio::test(flavor = "local")]
async fn of_a_write_that_is_cut_off_only_the_whole_requests_are_lost() {
    const REQUESTS: usize = 40;
    let reception = Reception::new(settings(&[]));
    let stuck = Process::link(&reception, "a", 1);
    let large = GET.replace("a.test", &format!("a\r\nx: {}", "y".repeat(15_000)));
    let clients: Vec<_> = (0..REQUESTS)
        .map(|_| Client::ask(&reception, &large))
        .collect();
    settle().await;
    // It can read what the kernel took, and the dispatcher can send no more.
    stuck.writer.hang_up();
    let (mut reader, mut seen) = (stuck.reader, 0);
    while let Ok(message) = soon(tokio::task::unconstrained(reader.receive())).await {
        seen += usize::from(matches!(message, ToService::Relay(..)));
    }
    assert!((1..REQUESTS).contains(&seen));

    let mut next = Process::link(&reception, "a", 2);
    for _ in seen..REQUESTS {
        let (stream, _) = next.request().await;
        next.say(stream, [ok("")]).await;
    }
    for (place, client) in clients.into_iter().enumerate() {
        assert_eq!(
            client.status().await,
            if place < seen { "502" } else { "200" }
        );
    }
}

#[tokio::test(flavor = "local")]
async fn a_retired_process_keeps_its_channel_until_its_last_stream_ends() {
    let (reception, mut old, stream, first) = begin(GET).await;
    let second = Client::ask(&reception, GET);
    reception.retire_instance(Instance(1));
    let mut new = Process::link(&reception, "a", 2);
    let (next, _) = new.request().await;
    new.say(next, [ok("")]).await;
    assert_eq!(second.status().await, "200");
    assert!(!old.link.is_finished());
    old.say(stream, [ok("")]).await;
    assert_eq!(first.status().await, "200");
    soon(old.link).await.unwrap().unwrap();
}
