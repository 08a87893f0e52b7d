//! What a handler, and then its client, learns of a failure.

use casemate_wire::database::{BadIdentity, MAX_VALUES};

use super::*;

fn status(error: DbError) -> u16 {
    casemate::Error::from(error)
        .into_response()
        .status()
        .as_u16()
}

#[tokio::test]
async fn each_failure_has_its_kind_and_its_status() {
    let (_, db, mut proxy) = connected();
    for (failure, kind, expected) in [
        (Failure::Unique(None), DbErrorKind::Unique, 500),
        (Failure::ForeignKey(None), DbErrorKind::ForeignKey, 500),
        (Failure::Check(None), DbErrorKind::Check, 500),
        (Failure::Conflict, DbErrorKind::Conflict, 503),
        (Failure::Timeout, DbErrorKind::Timeout, 503),
        (Failure::Unavailable, DbErrorKind::Unavailable, 503),
        (Failure::Overloaded, DbErrorKind::Overloaded, 503),
        (Failure::RateLimited, DbErrorKind::RateLimited, 429),
        (Failure::OutcomeUnknown, DbErrorKind::OutcomeUnknown, 500),
        (
            BadIdentity::Revoked.into(),
            DbErrorKind::Unauthenticated,
            401,
        ),
        (Failure::NoRow, DbErrorKind::NoRow, 500),
        (Failure::BadArgument, DbErrorKind::InvalidArgument, 400),
        (Failure::Aborted, DbErrorKind::Aborted, 500),
        (Failure::DeniedRemotely, DbErrorKind::Denied, 500),
        (Failure::Failed, DbErrorKind::Other, 500),
    ] {
        let error = join!(write(&db), proxy.answer(Err(failure))).0.unwrap_err();
        assert_eq!((error.kind(), error.constraint()), (kind, None));
        assert_eq!(status(error), expected, "{kind:?}");
    }
}

#[tokio::test]
async fn a_violation_names_its_constraint_and_a_remote_denial_its_table() {
    let (_, db, mut proxy) = connected();
    let unique = Failure::Unique(Some("item_note".into()));
    let (result, _) = join!(write(&db), proxy.answer(Err(unique)));
    assert_eq!(result.unwrap_err().constraint(), Some("item_note"));

    let (result, _) = join!(write(&db), proxy.answer(Err(Failure::DeniedRemotely)));
    let error = result.unwrap_err().to_string();
    let help = "add \"main.add\" to `grants` under [database.main.client.shop]";
    assert!(error.ends_with(help), "{error}");
}

#[tokio::test]
async fn a_write_that_is_lost_has_an_unknown_outcome_and_is_not_sent_again() {
    let (proxies, db, mut old) = connected();
    let (lost, mut new) = join!(write(&db), async {
        old.call().await;
        old.reader.hang_up();
        Proxy::connect(&proxies, "main")
    });
    assert_eq!(kind(lost), DbErrorKind::OutcomeUnknown);
    let _ = join!(db::list(&db), new.answer(rows([])));
    assert_eq!(new.bound, ["list"]);
}

#[tokio::test]
async fn silence_ends_by_the_latest_timeout_and_leaves_only_a_write_unknown() {
    let (proxies, db, _silent) = connected();
    let mut latest = settings(&[("main", &["find"])]);
    latest.databases[0].timeout = Duration::ZERO;
    proxies.update(&latest);
    let tx = db.transaction();
    let (read, alone, inside) = join!(db::list(&db), write(&db), write(&tx));
    assert_eq!(kind(read), DbErrorKind::Timeout);
    assert_eq!(kind(alone), DbErrorKind::OutcomeUnknown);
    assert_eq!(kind(inside), DbErrorKind::Timeout);
}

#[tokio::test]
async fn more_values_than_a_proxy_decodes_are_never_sent() {
    let (_, db, mut proxy) = connected();
    let refused = db::remove(&db, &vec![1; MAX_VALUES]).await;
    assert_eq!(kind(refused), DbErrorKind::InvalidArgument);
    let (items, _) = join!(db::list(&db), proxy.answer(rows([])));
    assert_eq!(items.unwrap(), []);
}

#[tokio::test]
async fn word_of_a_retirement_is_ignored() {
    let (_, db, mut proxy) = connected();
    let (items, ()) = join!(db::list(&db), async {
        let call = proxy.call().await;
        proxy.sender.send(&FromProxy::Retiring).unwrap();
        proxy.reply(call.id, rows([]));
    });
    assert_eq!(items.unwrap(), []);
}
