//! What a proxy is told of a transaction, however it ends.

use casemate::Transaction;
use casemate_wire::ChannelError;
use casemate_wire::database::{MAX_TRANSACTIONS, TransactionId};

use super::*;

const DONE: Result<Output, Failure> = Ok(Output::Count(0));

impl Proxy {
    async fn begin(&mut self) -> TransactionId {
        match self.next().await {
            ToProxy::Begin(id) => id,
            other => panic!("{other:?} begins nothing"),
        }
    }

    async fn commit(&mut self, expected: TransactionId) -> CallId {
        match self.next().await {
            ToProxy::Commit(call, id) if id == expected => call,
            other => panic!("{other:?} does not commit {expected:?}"),
        }
    }

    /// Messages keep their order, so a plain call shows that none came before it.
    async fn hears_no_more(&mut self, db: &Db) {
        let (items, call) = join!(db::list(db), self.answer(rows([])));
        assert_eq!((items.unwrap(), call.transaction), (vec![], None));
    }
}

/// One that has made a write.
async fn begun(db: &Db, proxy: &mut Proxy) -> (Transaction, TransactionId) {
    let tx = db.transaction();
    let (count, id) = join!(write(&tx), async {
        let id = proxy.begin().await;
        assert_eq!(proxy.answer(DONE).await.transaction, Some(id));
        id
    });
    count.unwrap();
    (tx, id)
}

async fn commits(tx: Transaction, id: TransactionId, proxy: &mut Proxy) {
    let (result, ()) = join!(tx.commit(), async {
        let commit = proxy.commit(id).await;
        proxy.reply(commit, DONE);
    });
    result.unwrap();
}

async fn is_doomed(tx: Transaction, id: TransactionId, proxy: &mut Proxy, db: &Db) {
    assert_eq!(proxy.next().await, ToProxy::Rollback(id));
    assert_eq!(kind(write(&tx).await), DbErrorKind::Aborted);
    assert_eq!(kind(tx.commit().await), DbErrorKind::Aborted);
    proxy.hears_no_more(db).await;
}

#[tokio::test]
async fn calls_that_wait_together_for_a_proxy_begin_one_transaction() {
    let (proxies, db) = site(&[("main", &["add"])]);
    let tx = db.transaction();
    let (first, second, (mut proxy, id)) = join!(biased; write(&tx), write(&tx), async {
        let mut proxy = Proxy::connect(&proxies, "main");
        let id = proxy.begin().await;
        for _ in 0..2 {
            assert_eq!(proxy.answer(DONE).await.transaction, Some(id));
        }
        (proxy, id)
    });
    first.and(second).unwrap();
    commits(tx, id, &mut proxy).await;
    proxy.hears_no_more(&db).await;
}

#[tokio::test]
async fn one_with_no_calls_sends_nothing_and_can_move_to_a_task() {
    let (_, db, mut proxy) = connected();
    spawn(db.transaction().commit()).await.unwrap().unwrap();
    drop(db.transaction());
    proxy.hears_no_more(&db).await;
}

#[tokio::test]
async fn dropping_one_rolls_it_back_and_its_clones_stay_in_it() {
    let (_, db, mut proxy) = connected();
    for is_committed in [false, true] {
        let (tx, id) = begun(&db, &mut proxy).await;
        let clone: Db = tx.clone();
        if is_committed {
            commits(tx, id, &mut proxy).await;
        } else {
            drop(tx);
            assert_eq!(proxy.next().await, ToProxy::Rollback(id));
        }
        let error = write(&clone).await.unwrap_err().to_string();
        assert!(error.contains("its transaction has ended"), "{error}");
        proxy.hears_no_more(&db).await;
    }
}

#[tokio::test]
async fn a_failure_or_a_reply_that_does_not_fit_dooms_it() {
    let (_, db, mut proxy) = connected();
    for outcome in [Err(Failure::Conflict), rows([])] {
        let (tx, id) = begun(&db, &mut proxy).await;
        join!(write(&tx), proxy.answer(outcome)).0.unwrap_err();
        is_doomed(tx, id, &mut proxy, &db).await;
    }
}

#[tokio::test]
async fn a_call_that_the_proxy_never_sees_dooms_it() {
    let (_, db, mut proxy) = connected();
    let (tx, id) = begun(&db, &mut proxy).await;
    let too_large = db::r#match(&tx, 1, &"a".repeat(ToProxy::LIMIT)).await;
    assert_eq!(kind(too_large), DbErrorKind::InvalidArgument);
    is_doomed(tx, id, &mut proxy, &db).await;

    let (tx, id) = begun(&db, &mut proxy).await;
    archive::list(&tx).await.unwrap_err();
    is_doomed(tx, id, &mut proxy, &db).await;

    let tx = site(&[("main", &[])]).1.transaction();
    assert_eq!(kind(write(&tx).await), DbErrorKind::Denied);
    assert_eq!(kind(tx.commit().await), DbErrorKind::Aborted);
}

#[tokio::test]
async fn a_dropped_call_dooms_it() {
    let (_, db, mut proxy) = connected();
    let (tx, id) = begun(&db, &mut proxy).await;
    let call = tokio::select! {
        _ = write(&tx) => panic!("nothing answered"),
        call = proxy.call() => call,
    };
    assert_eq!(proxy.next().await, ToProxy::Cancel(call.id));
    is_doomed(tx, id, &mut proxy, &db).await;
}

#[tokio::test]
async fn it_is_not_committed_while_a_clone_has_a_call_unanswered() {
    let (_, db, mut proxy) = connected();
    let (tx, id) = begun(&db, &mut proxy).await;
    let clone: Db = tx.clone();
    let _unanswered = spawn(async move { write(&clone).await });
    proxy.call().await;
    let error = tx.commit().await.unwrap_err().to_string();
    assert!(error.contains("await every call"), "{error}");
    assert_eq!(proxy.next().await, ToProxy::Rollback(id));
}

#[tokio::test]
async fn it_cannot_span_two_databases() {
    let (proxies, db) = site(&[("main", &["add", "list"]), ("archive", &["find"])]);
    let mut proxy = Proxy::connect(&proxies, "main");
    let _archive = Proxy::connect(&proxies, "archive");
    let (tx, id) = begun(&db, &mut proxy).await;
    let error = archive::find(&tx, 1).await.unwrap_err().to_string();
    assert!(error.contains("began on database `main`"), "{error}");
    is_doomed(tx, id, &mut proxy, &db).await;
}

#[tokio::test]
async fn nesting_fails_both() {
    let (_, db, mut proxy) = connected();
    let (outer, id) = begun(&db, &mut proxy).await;
    let inner = outer.transaction();
    let call = write(&inner).await.map(drop);
    for result in [call, inner.commit().await, outer.commit().await] {
        assert!(result.unwrap_err().to_string().contains("inside another"));
    }
    assert_eq!(proxy.next().await, ToProxy::Rollback(id));
    proxy.hears_no_more(&db).await;
}

#[tokio::test]
async fn it_keeps_its_channel_through_a_reload_and_no_longer() {
    let (proxies, db, mut old) = connected();
    let (tx, id) = begun(&db, &mut old).await;
    let _clone: Db = tx.clone();
    let mut new = Proxy::connect(&proxies, "main");
    join!(write(&tx), old.answer(DONE)).0.unwrap();
    commits(tx, id, &mut old).await;
    assert!(matches!(
        old.reader.receive().await,
        Err(ChannelError::Closed)
    ));
    new.hears_no_more(&db).await;
}

#[tokio::test]
async fn only_a_commit_that_was_sent_has_an_unknown_outcome() {
    let (proxies, db, mut proxy) = connected();
    let (calling, _) = begun(&db, &mut proxy).await;
    let (idle, _) = begun(&db, &mut proxy).await;
    let (committing, id) = begun(&db, &mut proxy).await;
    let (call, commit, ()) = join!(biased; write(&calling), committing.commit(), async {
        proxy.call().await;
        proxy.commit(id).await;
        proxy.reader.hang_up();
    });
    assert_eq!(kind(call), DbErrorKind::Unavailable);
    assert_eq!(kind(commit), DbErrorKind::OutcomeUnknown);

    let mut new = Proxy::connect(&proxies, "main");
    assert_eq!(kind(idle.commit().await), DbErrorKind::Unavailable);
    new.hears_no_more(&db).await;
}

#[tokio::test]
async fn one_past_the_limit_is_refused_until_another_ends() {
    let (_, db, mut proxy) = connected();
    let mut open = Vec::new();
    for _ in 0..MAX_TRANSACTIONS {
        open.push(begun(&db, &mut proxy).await);
    }
    assert_eq!(
        kind(write(&db.transaction()).await),
        DbErrorKind::Overloaded
    );
    let (tx, id) = open.pop().unwrap();
    commits(tx, id, &mut proxy).await;
    let _ = begun(&db, &mut proxy).await;
}
