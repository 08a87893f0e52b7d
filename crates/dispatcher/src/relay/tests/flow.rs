//! Credit, batches and bounds.

use std::task::Poll;

use casemate_route::HeadScanner;
use casemate_wire::relay::WINDOW;
use casemate_wire::{RequestId, Scheme};

use super::*;
use crate::client::Origin;
use crate::relay::backlog::MAX_BACKLOG;
use crate::relay::{Event, Exchange};

/// As HTTP/2 would make one, with no socket to take its response.
async fn exchange(reception: &Rc<Reception>, head: &str) -> Exchange {
    let head = HeadScanner::default()
        .scan(head.as_bytes())
        .unwrap()
        .unwrap();
    let origin = Origin {
        address: ([127, 0, 0, 1], 1).into(),
        scheme: Scheme::Https,
    };
    let decision = reception.judge(&head, origin).unwrap();
    let mut exchange = Exchange::new(reception, &head, decision, RequestId::default(), true);
    assert!(poll_fn(|cx| Poll::Ready(exchange.poll_event(cx).is_pending())).await);
    exchange
}

async fn event(exchange: &mut Exchange) -> Event {
    soon(poll_fn(|cx| exchange.poll_event(cx))).await
}

#[tokio::test(flavor = "local")]
async fn the_requests_of_one_turn_leave_in_one_write() {
    let (reception, mut process, _, _first) = begin(GET).await;
    let _clients = [(); 3].map(|()| Client::ask(&reception, POST));
    process.request().await;
    let rest = std::iter::from_fn(|| process.reader.buffered().unwrap());
    assert_eq!(rest.count(), 5);
}

#[tokio::test(flavor = "local")]
async fn a_spent_window_holds_up_no_frame() {
    let mut settings = settings(&[]);
    settings.services[0].queue = 1;
    let reception = Reception::new(settings);
    let mut process = Process::link(&reception, "a", 1);
    let mut exchange = exchange(&reception, POST).await;
    // The process has read nothing, so the link waits to see its channel empty.
    settle().await;
    exchange.send(b"hello", true);
    settle().await;
    process.request().await;
    let next = process.reader.buffered().unwrap();
    assert!(matches!(next, Some(ToService::Relay(_, Down::Data(_)))));
}

#[tokio::test(flavor = "local")]
async fn each_body_moves_only_as_it_is_taken() {
    let reception = Reception::new(settings(&[]));
    let mut process = Process::link(&reception, "a", 1);
    let mut exchange = exchange(&reception, &POST.replace('5', "999999")).await;
    exchange.send(&[0; WINDOW], false);
    let (stream, request) = process.request().await;
    assert!(request.is_http_2 && request.context.scheme == Scheme::Https);
    process.frame().await;
    assert_eq!(exchange.room(), 0);

    process
        .say(stream, [Up::Credit(10), opening(&"x".repeat(WINDOW))])
        .await;
    assert!(matches!(event(&mut exchange).await, Event::Head(_)));
    assert_eq!((exchange.room(), exchange.available()), (10, WINDOW));
    exchange.take(WINDOW / 2, &mut Vec::new());
    assert!(matches!(process.frame().await.1, Down::Credit(bytes) if bytes as usize == WINDOW / 2));
}

#[tokio::test(flavor = "local")]
async fn the_stillest_streams_are_cut_when_too_much_waits_for_clients() {
    let reception = Reception::new(settings(&[]));
    let mut process = Process::link(&reception, "a", 1);
    let mut exchanges: Vec<Exchange> = Vec::new();
    for _ in 0..MAX_BACKLOG / WINDOW + 2 {
        let mut exchange = exchange(&reception, GET).await;
        let (stream, _) = process.request().await;
        process.say(stream, [ok(&"x".repeat(WINDOW))]).await;
        assert!(matches!(event(&mut exchange).await, Event::Head(_)));
        exchanges.push(exchange);
        exchanges[0].take(1, &mut Vec::new());
    }
    let cut = (0..exchanges.len()).filter(|&place| exchanges[place].available() == 0);
    assert_eq!(cut.collect::<Vec<_>>(), [1, 2]);
    assert!(!exchanges[1].is_finished());
    assert!(matches!(event(&mut exchanges[1]).await, Event::Cut));
}
