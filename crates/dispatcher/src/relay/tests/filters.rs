//! The chain of a listener's own filters.

use casemate_wire::control::Outlook;

use super::*;
use crate::Rule;

fn start<const N: usize>(names: [&str; N]) -> (Rc<Reception>, [Process; N], Process) {
    let reception = Reception::new(settings(&names));
    let filters = names.map(|name| Process::link(&reception, name, 1));
    let service = Process::link(&reception, "a", 2);
    (reception, filters, service)
}

async fn pass(filter: &mut Process) {
    let (stream, request) = filter.request().await;
    assert!(request.is_for_verdict && !request.has_body);
    filter.say(stream, [Up::Continue, Up::Pass]).await;
}

#[tokio::test(flavor = "local")]
async fn each_filter_is_sent_the_head_and_only_the_service_the_body() {
    let (reception, [mut one, mut two], mut service) = start(["one", "two"]);
    let _client = Client::ask(&reception, &POST.repeat(2));
    for _ in 0..2 {
        pass(&mut one).await;
        pass(&mut two).await;
        let (stream, request) = service.request().await;
        assert!(!request.is_for_verdict && request.has_body);
        assert!(matches!(service.frame().await.1, Down::Data(piece) if piece.bytes == b"hello"));
        service.say(stream, [ok("")]).await;
    }
}

#[tokio::test(flavor = "local")]
async fn a_request_that_is_passed_is_lent_as_it_came() {
    let mut settings = settings(&["gate"]);
    settings.services[0].is_relayed = false;
    let reception = Reception::new(settings);
    let mut gate = Process::link(&reception, "gate", 1);
    let mut service = Process::link(&reception, "a", 2);
    let _client = Client::ask(&reception, POST);
    pass(&mut gate).await;
    loop {
        if let ToService::Lend(loan) = soon(service.reader.receive()).await.unwrap() {
            break assert_eq!(loan.unread, POST.as_bytes());
        }
    }
}

#[tokio::test(flavor = "local")]
async fn anything_but_a_pass_keeps_the_request_from_its_service() {
    let upgrade = GET.replace("host", "upgrade: x\r\nhost");
    for (request, verdict, status) in [
        (POST, Some(respond(403, "", None, piece("no", true))), "403"),
        (POST, Some(Up::Close), ""),
        (POST, Some(Up::Abort), "502"),
        (
            &upgrade,
            Some(respond(101, "", None, piece("", false))),
            "502",
        ),
        (POST, None, "502"),
    ] {
        let (reception, [mut gate], _service) = start(["gate"]);
        let client = Client::ask(&reception, request);
        let (stream, _) = gate.request().await;
        match verdict {
            Some(verdict) => gate.say(stream, [verdict]).await,
            None => gate.writer.hang_up(),
        }
        assert_eq!(client.status().await, status);
        assert_eq!(reception.service("a").unwrap().load(), 0);
    }

    let reception = Reception::new(settings(&["gate"]));
    let _service = Process::link(&reception, "a", 1);
    reception.set_outlook("gate", Outlook::Broken);
    assert_eq!(Client::ask(&reception, GET).status().await, "500");
}

#[tokio::test(flavor = "local")]
async fn a_reload_makes_no_request_miss_a_filter() {
    let (reception, [mut one, mut two], mut service) = start(["one", "two"]);
    let _client = Client::ask(&reception, GET);
    let (stream, _) = one.request().await;
    reception.apply(settings(&["two", "one"]));
    one.say(stream, [Up::Pass]).await;
    pass(&mut two).await;
    service.request().await;
}

#[tokio::test(flavor = "local")]
async fn a_request_that_waits_through_a_reload_meets_the_new_rules() {
    for filters in [&[][..], &["gate"]] {
        let reception = Reception::new(settings(filters));
        let mut gate = (filters.first()).map(|name| Process::link(&reception, name, 1));
        let client = Client::ask(&reception, GET);
        settle().await;
        let mut stricter = settings(filters);
        stricter.rules.push(Rule {
            deny: vec!["127.0.0.0/8".parse().unwrap()],
            ..Default::default()
        });
        reception.apply(stricter);
        if let Some(gate) = &mut gate {
            pass(gate).await;
        }
        assert_eq!(client.status().await, "403");
    }
}
