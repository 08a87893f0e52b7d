//! How much a service may have.

use casemate_dbproxy::{Grant, Rate};
use casemate_wire::Message;
use casemate_wire::database::ToProxy;

use super::*;

pub(crate) fn tests() -> Vec<Test> {
    Vec::from_iter(suite![
        a_result_is_cut_off_just_past_its_rows_or_bytes,
        calls_in_flight_are_counted_over_all_of_a_services_channels,
        the_arguments_of_waiting_calls_are_bounded,
        a_rate_is_shared_by_channels_and_outlasts_them,
        a_service_that_reads_no_replies_is_not_served_until_it_does,
    ])
}

async fn a_result_is_cut_off_just_past_its_rows_or_bytes(site: &Site) {
    let mut client = site
        .start_with(|s| (s.limits.rows, s.limits.bytes) = (2, 1000))
        .await;
    assert_eq!(client.call("numbers", &[]).await, Err(Failure::TooLarge));
    for body in ["1", "2"] {
        client.note(body).await.unwrap();
    }
    assert_eq!(client.notes().await, ["1", "2"]);
    client.note("3").await.unwrap();
    assert_eq!(client.call("notes", &[]).await, Err(Failure::TooLarge));

    let most = 1000 - 2 * size_of::<Value>() as i64;
    client.call("padded", &[int(1), int(most)]).await.unwrap();
    let over = client.call("padded", &[int(1), int(most + 1)]).await;
    assert_eq!(over, Err(Failure::TooLarge));
}

async fn calls_in_flight_are_counted_over_all_of_a_services_channels(site: &Site) {
    let mut first = site.start_with(|s| s.limits.calls = 4).await;
    let (mut second, mut other) = (site.client("a"), site.client("b"));
    first.send("note_endlessly", &[]);
    first.send("note", &[text("first")]);
    first.notes().await;
    let waiting = [(); 2].map(|()| second.send("note", &[text("second")]));
    assert_eq!(second.call("notes", &[]).await, Err(Failure::Overloaded));
    assert_eq!(first.call("notes", &[]).await, Err(Failure::Overloaded));
    assert!(other.notes().await.is_empty());

    first.hang_up().await;
    for id in waiting {
        assert_eq!(second.outcome(id).await, count(1));
    }
    for reply in second.together(&vec![("notes", Vec::new(), None); 4]).await {
        assert_eq!(reply.outcome, rows(&[text("second"), text("second")]));
    }
}

async fn the_arguments_of_waiting_calls_are_bounded(site: &Site) {
    let mut client = site.start().await;
    client.send("note_endlessly", &[]);
    let size = ToProxy::LIMIT - 1000;
    let body = [text(&"x".repeat(size))];
    let calls = [(); 9].map(|()| client.send("note", &body));
    let last = client.outcome(calls[8]).await;
    assert_eq!((last, client.early.len()), (Err(Failure::Overloaded), 0));
}

async fn a_rate_is_shared_by_channels_and_outlasts_them(site: &Site) {
    site.start().await;
    let rate = |calls, period| Some(Rate { calls, period });
    let procedures = [
        ("note".to_owned(), rate(3, Duration::from_secs(3600))),
        ("balance".to_owned(), rate(1, Duration::from_millis(50))),
        ("notes".to_owned(), None),
    ];
    let grant = Grant {
        procedures: procedures.into(),
        token: None,
    };
    let [mut first, mut second] = [(); 2].map(|()| site.client_with("b", &grant));
    first.note("1").await.unwrap();
    second.note("2").await.unwrap();
    second.begin();
    second.note("3").await.unwrap();
    second.commit().await.unwrap();
    for mut client in [first, second] {
        assert_eq!(client.note("over").await, Err(Failure::RateLimited));
        client.hang_up().await;
    }
    let mut again = site.client_with("b", &grant);
    assert_eq!(again.note("over").await, Err(Failure::RateLimited));
    site.client_with("c", &grant).note("other").await.unwrap();
    assert_eq!(again.notes().await, ["1", "2", "3", "other"]);
    for _ in 0..2 {
        until(async || again.call("balance", &[int(1)]).await.is_ok()).await;
    }
}

async fn a_service_that_reads_no_replies_is_not_served_until_it_does(site: &Site) {
    let (mut other, mut deaf) = (site.start().await, site.client("b"));
    let calls = [(); 10].map(|()| deaf.send("note_padded", &[int(1_500_000)]));
    let served = async |other: &mut Client| {
        other
            .notes()
            .await
            .iter()
            .filter(|body| *body == "padded")
            .count()
    };
    until(async || served(&mut other).await > 0).await;
    for _ in 0..40 {
        other.note("other").await.unwrap();
    }
    assert_eq!(served(&mut other).await, 1);
    for id in calls {
        deaf.outcome(id).await.unwrap();
    }
    assert_eq!(served(&mut other).await, calls.len());
}
