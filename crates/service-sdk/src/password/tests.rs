use std::sync::mpsc;

use axum::response::IntoResponse;
use futures_util::FutureExt;

use super::*;

fn status<T: std::fmt::Debug>(result: Result<T>) -> u16 {
    result.unwrap_err().into_response().status().as_u16()
}

/// As another program would make it: with its own cost, and from the bytes as they are.
fn foreign(password: &str) -> String {
    let params = Params::new(64, 3, 4, Some(24)).unwrap();
    let hasher = Argon2::new(Algorithm::Argon2i, Version::V0x13, params);
    let hash = hasher.hash_password(password.as_bytes());
    hash.unwrap().to_string()
}

#[tokio::test]
async fn only_the_same_password_matches_in_any_normal_form() {
    let stored = hash("caf\u{e9} \u{ff21}").await.unwrap();
    assert!(stored.starts_with("$argon2id$v=19$m=19456,t=2,p=1$"));
    assert_ne!(stored, hash("caf\u{e9} \u{ff21}").await.unwrap());
    for (typed, is_right) in [
        ("caf\u{e9} \u{ff21}", true),
        ("cafe\u{301} A", true),
        ("cafe A", false),
        ("", false),
    ] {
        assert_eq!(verify(typed, Some(&stored)).await.unwrap(), is_right);
    }
    assert!(!verify("", None).await.unwrap());
}

#[tokio::test]
async fn another_programs_hash_matches() {
    let stored = format!("{}  ", foreign("cafe\u{301}"));
    assert!(verify("cafe\u{301}", Some(&stored)).await.unwrap());
    assert!(!verify("cafe", Some(&stored)).await.unwrap());
}

#[tokio::test]
async fn a_long_password_is_the_clients_mistake() {
    let (longest, over) = ("a".repeat(MAX_PASSWORD), "a".repeat(MAX_PASSWORD + 1));
    assert!(verify(&longest, Some(&foreign(&longest))).await.unwrap());
    assert_eq!(status(hash(&over).await), 400);
    assert_eq!(status(verify(&over, None).await), 400);
}

#[tokio::test]
async fn a_hash_that_cannot_be_used_is_an_error_that_does_not_show_it() {
    let good = foreign("hunter2");
    let with_cost = |cost| good.replace("m=64,t=3", cost);
    let bcrypt = format!("$2b$12${}", "a".repeat(53));
    for (stored, cause) in [
        (String::new(), "not a whole Argon2"),
        ("hunter2".to_owned(), "not a whole Argon2"),
        (bcrypt, "not a whole Argon2"),
        (good.replace("argon2i", "scrypt"), "not a whole Argon2"),
        (good.replace("v=19", "v=7"), "not a whole Argon2"),
        (good.rsplit_once('$').unwrap().0.into(), "not a whole"),
        (with_cost("m=262145,t=1"), "too costly"),
        (with_cost("m=64,t=4294967295"), "too costly"),
    ] {
        let error = verify("hunter2", Some(&stored)).await.unwrap_err();
        let error = error.to_string();
        assert!(error.contains(cause), "{stored}: {error}");
        assert!(!error.contains("hunter2"));
    }
    parse(&with_cost("m=262144,t=4")).unwrap();
}

#[tokio::test]
async fn started_work_keeps_its_place_and_waiting_work_gives_its_own_up() {
    let turns = Turns::new(1, 1);
    let (finish, finished) = mpsc::channel::<()>();
    let (record, order) = mpsc::channel();
    let note = |name| {
        let record = record.clone();
        move || record.send(name).unwrap()
    };

    // Each is polled once, and dropped.
    let first = note("first");
    let first = turns.run(move || finished.recv().map(|()| first()));
    assert!(first.now_or_never().is_none());
    assert!(turns.run(note("dropped")).now_or_never().is_none());

    let mut second = Box::pin(turns.run(note("second")));
    assert!(second.as_mut().now_or_never().is_none());
    assert_eq!(status(turns.run(note("refused")).await), 503);

    finish.send(()).unwrap();
    second.await.unwrap();
    assert_eq!(order.try_iter().collect::<Vec<_>>(), ["first", "second"]);
}
