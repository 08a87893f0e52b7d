//! Responses that wait for a bandwidth limit.

use std::net::Shutdown;

use casemate_wire::relay::WINDOW;

use super::flow::exchange;
use super::*;
use crate::RouteBandwidth;
use crate::relay::Event;
use crate::relay::backlog::MAX_BACKLOG;

const SLOW: &str = "GET /a/slow HTTP/1.1\r\nhost: a.test\r\nconnection: close\r\n\r\n";

/// Longer than any wait for a client, and shorter than the limit's.
const AGES: Duration = Duration::from_secs(500);

/// It lets one piece of a kilobyte pass, and then nothing for a quarter of an hour.
fn limited() -> (Rc<Reception>, Process) {
    let mut settings = settings(&[]);
    let routes = vec!["/a/slow".to_owned()];
    settings.bandwidth.routes = vec![RouteBandwidth { routes, limit: 1 }];
    let reception = Reception::new(settings);
    let process = Process::link(&reception, "a", 1);
    (reception, process)
}

async fn let_ages_pass() {
    settle().await;
    tokio::time::pause();
    tokio::time::sleep(AGES).await;
    tokio::time::resume();
    settle().await;
}

fn lift(reception: &Rc<Reception>) {
    reception.apply(settings(&[]));
}

#[tokio::test(flavor = "local")]
async fn a_service_cannot_pass_its_limit_by_putting_its_bytes_in_fields() {
    let (reception, mut process) = limited();
    let mut client = Client::ask(&reception, SLOW);
    let (stream, _) = process.request().await;
    let fields = format!("x-load: {}\r\n", "x".repeat(2000));
    let response = respond(204, &fields, None, piece("", true));
    process.say(stream, [response]).await;
    let_ages_pass().await;
    assert!(client.0.receive(&mut Vec::new()).is_err());
    lift(&reception);
    assert!(client.read().await.contains(&fields));
}

#[tokio::test(flavor = "local")]
async fn a_client_is_not_late_with_its_body_while_its_response_is_held_back() {
    let (reception, mut process) = limited();
    let request = SLOW
        .replace("GET", "POST")
        .replace("host", "content-length: 5\r\nhost");
    let mut client = Client::ask(&reception, &request);
    let (stream, _) = process.request().await;
    process.say(stream, [opening(&"x".repeat(2000))]).await;
    client.read().await;
    let_ages_pass().await;
    process.say(stream, [Up::Data(piece("end", true))]).await;
    settle().await;
    lift(&reception);
    assert!(client.read_to_close().await.ends_with("end\r\n0\r\n\r\n"));
}

#[tokio::test(flavor = "local")]
async fn a_client_that_closed_with_its_request_is_waited_for_while_its_response_is_held_back() {
    let (reception, mut process) = limited();
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    ours.write_all(SLOW.as_bytes()).unwrap();
    ours.shutdown(Shutdown::Write).unwrap();
    reception.welcome(theirs.into(), ([127, 0, 0, 1], 1).into());
    let mut client = Client(Socket::new(OwnedFd::from(ours)));
    let (stream, _) = process.request().await;
    process
        .say(stream, [ok(&format!("{}end", "x".repeat(2000)))])
        .await;
    assert!(!client.read().await.ends_with("end"));
    let_ages_pass().await;
    lift(&reception);
    assert!(client.read_to_close().await.ends_with("end"));
}

#[tokio::test(flavor = "local")]
async fn what_a_service_sent_before_it_failed_still_comes_at_its_pace() {
    let (reception, mut process) = limited();
    let mut client = Client::ask(&reception, SLOW);
    let (stream, _) = process.request().await;
    let start = opening(&format!("{}end", "x".repeat(2000)));
    process.say(stream, [start, Up::Abort]).await;
    assert!(!client.read().await.contains("end"));
    lift(&reception);
    assert!(client.read_to_close().await.ends_with("end\r\n"));
}

#[tokio::test(flavor = "local")]
async fn a_response_that_is_held_back_is_the_last_of_its_range_to_be_shed() {
    let (reception, mut process) = limited();
    let mut exchanges = Vec::new();
    for place in 0..MAX_BACKLOG / WINDOW + 1 {
        let head = if place == 0 { SLOW } else { GET };
        let mut exchange = exchange(&reception, head).await;
        let (stream, _) = process.request().await;
        process.say(stream, [ok(&"x".repeat(WINDOW))]).await;
        let event = soon(poll_fn(|cx| exchange.poll_event(cx, head.as_bytes()))).await;
        assert!(matches!(event, Event::Head(_)));
        exchanges.push(exchange);
    }
    // The first has been still for longest.
    assert!(exchanges[0].is_paced_now() && exchanges[0].available() > 0);
    assert_eq!(exchanges[1].available(), 0);
}
